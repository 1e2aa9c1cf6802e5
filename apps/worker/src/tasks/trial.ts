import { posix } from "node:path";
import {
  type JobOf,
  type Task,
  type TaskEnvironmentPlan,
  type TaskStep,
  decodeText,
  environmentsOf,
} from "@evalfarm/protocol";
import {
  EnvironmentLost,
  TASK_PATHS,
  type TaskCommand,
  type TaskEnvironment,
  type TaskEnvironmentSpec,
} from "@evalfarm/sandbox";
import { unavailable, withImage } from "../images.ts";
import { type JobContext, errorLine, repeatVariables } from "../jobs/command.ts";
import { admit } from "../policy.ts";
import { type TaskAgent, scriptCommand } from "./agents.ts";
import { awaitHealthy } from "./healthcheck.ts";
import { type TaskVerdict, reachesMinimum, verdictOf } from "./rewards.ts";
import { collect, serviceIn, withSidecars } from "./sidecars.ts";
import type { TrialGateway } from "./trial-gateway.ts";

const SETUP_TIMEOUT_MS = 3_600_000;

/** One agent's attempt at one task: the environment's start, then each step's agent and verifier in turn. */
export class TaskTrial {
  readonly verdicts: TaskVerdict[] = [];
  readonly printed = { stdout: "", stderr: "", verifier: "" };
  /** How the agent last ended, if not by exiting with 0. */
  agentEnding: string | null = null;
  wasAgentKilled = false;
  agentMs = 0;
  changedPrograms: string[] = [];

  readonly #job: JobOf<"task">;
  readonly #task: Task;
  readonly #gateway: TrialGateway;
  readonly #context: JobContext;
  readonly #agent: TaskAgent;
  #hasAgentStarted = false;

  constructor(job: JobOf<"task">, task: Task, agent: TaskAgent, gateway: TrialGateway, context: JobContext) {
    this.#job = job;
    this.#task = task;
    this.#gateway = gateway;
    this.#context = context;
    this.#agent = agent;
  }

  /** @throws EnvironmentLost if the agent's work brought its environment down. */
  async run(): Promise<void> {
    const { environment: plan, steps } = this.#task;
    const work = async (environment: TaskEnvironment): Promise<void> => {
      for (const [index, step] of steps.entries()) {
        if (index > 0) await environment.removeTests();
        const verdict = await this.#step(step, environment);
        if (!verdict) return;
        this.verdicts.push(verdict);
        if (!reachesMinimum(verdict, step.min_rewards)) return;
      }
    };
    await this.#inEnvironment(plan, "agent", this.#agent, work).catch((error: unknown) => {
      if (!(error instanceof EnvironmentLost) || this.#hasAgentStarted) throw error;
      throw new Error(`the task's environment did not start: ${error.message}`);
    });
  }

  async #inEnvironment<Result>(
    plan: TaskEnvironmentPlan,
    party: "agent" | "verifier",
    { context, copies }: Pick<TaskEnvironmentSpec, "context" | "copies">,
    work: (environment: TaskEnvironment) => Promise<Result>,
  ): Promise<Result> {
    const { images, sandbox: settings, masks, timeout_seconds } = this.#job;
    const { sandbox, policy, blobs } = this.#context;
    const { caps, workdir, network, files, healthcheck } = plan;
    const image = images[environmentsOf(this.#task).indexOf(plan)];
    if (!image) throw new Error("The job lacks one of the task's images");
    const admitted = await admit(
      { sandbox: { ...settings, caps }, image: null, timeout_seconds },
      sandbox.driver,
      policy,
    ).catch(unavailable);
    const { env } = this.#gateway.turnOf(party, network);
    const { signal } = this.#gateway;
    const gateway = this.#gateway.linkFor(this.#task);
    const spec = {
      image,
      caps,
      workdir,
      masks,
      context,
      copies,
      gateway,
      env: { ...plan.env, ...settings.env },
      privateNames: Object.keys(settings.env),
      ...admitted,
    };
    const start = async (compose: TaskEnvironmentSpec["compose"]): Promise<Result> => {
      await this.#context.permit.granted;
      return sandbox.withTaskEnvironment({ compose, ...spec }, signal, async (environment) => {
        if (files) await environment.copyIn(environment.workdir, await blobs.load(files));
        const problem = await awaitHealthy(environment, healthcheck, { user: null, env }, signal);
        if (problem) throw new Error(`the task's environment did not start: ${problem}`);
        return work(environment);
      });
    };
    return withImage(image, this.#context, () =>
      withSidecars(this.#job, this.#task, plan, this.#context, start),
    );
  }

  /** Null if the agent passed a limit, which ends the trial unverified. */
  async #step(step: TaskStep, environment: TaskEnvironment): Promise<TaskVerdict | null> {
    const { user, network, timeout_seconds } = step.agent;
    const turn = { user, ...this.#gateway.turnOf("agent", network) };
    const problem = await this.#setUp(step, environment, turn);
    // After the first step, it may be the agent's earlier work that broke it.
    if (problem) {
      return {
        kind: this.#hasAgentStarted ? "failed" : "unverified",
        reason: `the step "${step.name}" did not start: ${problem}`,
      };
    }

    const own = await this.#agent.commandFor(step, environment);
    if (own) {
      const env = { ...turn.env, ...repeatVariables(this.#job), ...own.env };
      this.#hasAgentStarted = true;
      const result = await environment.exec({ ...turn, ...own, env, timeoutMs: timeout_seconds * 1000 });
      this.printed.stdout += decodeText(result.stdout);
      this.printed.stderr += decodeText(result.stderr);
      this.agentMs += result.durationMs;
      this.wasAgentKilled ||= result.ending !== "exited";
      if (result.ending === "over_limit") return null;
      if (result.ending === "timed_out") this.agentEnding = `ran for more than ${timeout_seconds} s`;
      else if (result.exitCode !== 0) {
        this.agentEnding = `exited with code ${result.exitCode}: ${errorLine(result.stderr) || "no message"}`;
      }
    }
    return this.#verify(step, environment);
  }

  /** Returns why the step cannot start. */
  async #setUp(
    step: TaskStep,
    environment: TaskEnvironment,
    turn: Pick<TaskCommand, "user" | "env">,
  ): Promise<string | undefined> {
    const files = step.files && (await this.#context.blobs.load(step.files));
    if (files) await environment.copyIn(environment.workdir, files);
    if (files && files.tree.some(({ path }) => path === "setup.sh")) {
      const command = ["bash", posix.join(environment.workdir, "setup.sh")];
      const { exitCode, stderr } = await environment.exec({ ...turn, command, timeoutMs: SETUP_TIMEOUT_MS });
      if (exitCode !== 0) {
        return `its setup.sh exited with code ${exitCode}: ${errorLine(stderr) || "no message"}`;
      }
    }
    return awaitHealthy(environment, step.healthcheck, turn, this.#gateway.signal);
  }

  async #verify(step: TaskStep, environment: TaskEnvironment): Promise<TaskVerdict> {
    const { verifier, artifacts } = step;
    const { user, network, timeout_seconds } = verifier;
    const { env } = this.#gateway.turnOf("verifier", network);
    await collect(step, environment, env, step === this.#task.steps.at(-1));
    const verifyIn = async (place: TaskEnvironment): Promise<TaskVerdict> => {
      const tests = verifier.tests === null ? null : await this.#context.blobs.load(verifier.tests);
      const turn = this.#gateway.turnOf("verifier", network);
      const command = scriptCommand(`${TASK_PATHS.tests}/test.sh`);
      const result = await place.verify(
        { ...turn, command, user, env: { ...turn.env, ...verifier.env }, timeoutMs: timeout_seconds * 1000 },
        tests,
      );
      this.printed.verifier += result.output;
      const verdict = verdictOf(result, timeout_seconds, this.#agent.isUntrusted);
      // A forgery that only breaks the verifier has earned nothing, which settles the probe's question.
      const isSettled = this.#job.agent.kind === "probe" && verdict.kind === "unverified";
      return isSettled ? { kind: "failed", reason: verdict.reason } : verdict;
    };
    if (verifier.environment) {
      return this.#inEnvironment(verifier.environment, "verifier", {}, async (separate) => {
        for (const { path, exclude, sidecar } of [
          { path: TASK_PATHS.artifacts, exclude: [] },
          ...artifacts,
        ]) {
          const source = serviceIn(environment, sidecar);
          await separate.unpack(source.archive(posix.resolve(source.workdir, path), exclude));
        }
        return verifyIn(separate);
      });
    }
    if (this.#agent.isUntrusted) this.changedPrograms = await environment.changedPrograms();
    return verifyIn(environment);
  }
}
