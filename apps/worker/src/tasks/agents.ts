import { type JobOf, type Task, type TaskStep, fillPlaceholders } from "@evalfarm/protocol";
import {
  TASK_PATHS,
  type TaskCommand,
  type TaskEnvironment,
  type TaskEnvironmentSpec,
} from "@evalfarm/sandbox";
import type { JobContext } from "../jobs/command.ts";
import { readyAgent } from "./ready/ready-agent.ts";
import { probeCommand } from "./probes.ts";

/** Where an agent finds its workspace. A task may use /workspace itself. */
const AGENT_WORKSPACE = "/evalfarm/agent";

/** How one kind of agent works in a task's environment. */
export interface TaskAgent {
  /** Read-only folders that it needs there. */
  context: TaskEnvironmentSpec["context"];
  copies?: TaskEnvironmentSpec["copies"];
  /** Whether it runs anything but the task's own code, and so may tamper with the programs that the tests call. */
  isUntrusted: boolean;
  /** Readies one step, and returns the command to run. Null to run nothing. */
  commandFor(
    step: TaskStep,
    environment: TaskEnvironment,
  ): Promise<Pick<TaskCommand, "command" | "env" | "stdin"> | null>;
}

/** Runs one of a task's scripts. It may lack its run bit, if it is the image's own or behind a link. */
export function scriptCommand(path: string): string[] {
  return ["bash", "-c", `[ -x ${path} ] && exec ${path}; exec bash ${path}`];
}

export async function agentFor(job: JobOf<"task">, task: Task, context: JobContext): Promise<TaskAgent> {
  const [{ agent, folder, values }, { blobs }] = [job, context];
  switch (agent.kind) {
    case "nop":
      return { context: {}, isUntrusted: false, commandFor: () => Promise.resolve(null) };
    case "probe":
      return {
        context: {},
        isUntrusted: false,
        commandFor: (step, environment) => probeCommand(agent.probe, step, environment, blobs),
      };
    case "oracle": {
      const first = task.steps[0]?.solution;
      return {
        context: {},
        copies: first ? { [TASK_PATHS.solution]: await blobs.load(first.files) } : {},
        isUntrusted: false,
        async commandFor({ solution }, environment) {
          if (!solution) throw new Error("The task has no solution");
          if (solution !== first) {
            await environment.copyIn(TASK_PATHS.solution, await blobs.load(solution.files));
          }
          // Solutions rely on this, as Harbor sets it: without it a package such as tzdata asks questions.
          const env = { DEBIAN_FRONTEND: "noninteractive", ...solution.env };
          return { command: scriptCommand(`${TASK_PATHS.solution}/solve.sh`), env };
        },
      };
    }
    case "ready": {
      const { mounts, ...launch } = await readyAgent(agent, AGENT_WORKSPACE, { job, task, context });
      return {
        context: { [AGENT_WORKSPACE]: blobs.snapshot(folder), ...mounts },
        isUntrusted: true,
        commandFor: ({ instruction }) => Promise.resolve({ stdin: instruction, ...launch }),
      };
    }
    case "command":
      return {
        context: { [AGENT_WORKSPACE]: blobs.snapshot(folder) },
        isUntrusted: true,
        commandFor({ instruction }) {
          const own = { python: "python3", node: "node", workspace: AGENT_WORKSPACE, instruction };
          return Promise.resolve({
            command: fillPlaceholders(agent.command, { ...values, ...own }),
            env: {},
            stdin: instruction,
          });
        },
      };
  }
}
