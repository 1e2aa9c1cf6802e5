import { setTimeout as sleep } from "node:timers/promises";
import type { StartCondition, TaskService } from "@evalfarm/protocol";
import type Docker from "dockerode";
import { FrameDecoder } from "../frames.ts";
import type { DockerTaskContainer } from "./container.ts";

const POLL_MS = 150;
const QUOTED_CHARS = 300;

export interface CreatedService {
  name: string;
  service: TaskService;
  container: DockerTaskContainer;
}

type State = Docker.ContainerInspectInfo["State"];

async function lastOutput({ container, service }: CreatedService): Promise<string> {
  // The main container keeps no log.
  const log = await container.api.logs({ stdout: true, stderr: true, tail: 5 }).catch(() => "");
  if (service.tty || !Buffer.isBuffer(log)) return String(log);
  let text = "";
  const append = (bytes: Buffer): void => void (text += bytes.toString());
  new FrameDecoder({ stdout: append, stderr: append }).write(log);
  return text;
}

/** Whether a started service meets a condition yet. Throws if it never will. */
async function meets(
  created: CreatedService,
  state: State,
  condition: StartCondition | "ready",
): Promise<boolean> {
  const fail = (problem: string, output = ""): never => {
    const quoted = output.trim().slice(-QUOTED_CHARS);
    throw new Error(
      `the task's environment did not start: its service "${created.name}" ${problem}${quoted && `: ${quoted}`}`,
    );
  };
  const { Status, ExitCode, OOMKilled, Health } = state;
  if (condition === "service_started") return true;
  if (Status === "exited") {
    if (ExitCode === 0 && condition !== "service_healthy") return true;
    fail(OOMKilled ? "ran out of memory" : `exited with code ${ExitCode}`, await lastOutput(created));
  }
  if (Status !== "running" || condition === "service_completed_successfully") return false;
  if (!Health) return condition === "ready" || fail("has no healthcheck to wait for");
  if (Health.Status === "unhealthy") fail("is unhealthy", Health.Log.at(-1)?.Output);
  return Health.Status === "healthy";
}

/** Starts each service once its `depends_on` is met, and waits until all are healthy, running or done. */
export async function startServices(
  services: readonly CreatedService[],
  timeoutSeconds: number,
  signal: AbortSignal,
): Promise<void> {
  const deadline = performance.now() + timeoutSeconds * 1000;
  const started = new Map<string, CreatedService>();
  for (;;) {
    const states = new Map<string, State>();
    for (const [name, { container }] of started) states.set(name, (await container.api.inspect()).State);
    const allMet = async (conditions: [string, StartCondition | "ready"][]): Promise<boolean> => {
      let all = true;
      for (const [name, condition] of conditions) {
        const [created, state] = [started.get(name), states.get(name)];
        if (!created || !state || !(await meets(created, state, condition))) all = false;
      }
      return all;
    };
    const [due, pending]: [CreatedService[], string[]] = [[], []];
    for (const created of services) {
      const { name, service } = created;
      if (await allMet([[name, "ready"]])) continue;
      pending.push(name);
      if (!started.has(name) && (await allMet(Object.entries(service.depends_on)))) due.push(created);
    }
    if (pending.length === 0) return;
    if (performance.now() > deadline) {
      throw new Error(
        `the task's environment did not start: after ${timeoutSeconds} s it still waited for ${pending.join(", ")}`,
      );
    }
    await Promise.all(due.map(({ container }) => container.api.start()));
    for (const created of due) started.set(created.name, created);
    await sleep(due.length > 0 ? 0 : POLL_MS, undefined, { signal });
  }
}
