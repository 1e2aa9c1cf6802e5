import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { feed } from "../command/feed.ts";
import { launcherInput } from "../command/launcher.ts";
import { Supervisor } from "../command/supervisor.ts";
import type { SandboxResult } from "../sandbox.ts";
import { type ContainerPlan, containerSpec, hasStdin } from "./container-spec.ts";
import type { Engine } from "./engine.ts";
import type { Holdings } from "./holdings.ts";
import { startFailure } from "./start-failure.ts";
import { attach, messagesOf, readOutput } from "./streams.ts";

const SIGKILLED = 137;
/** The engine can report a death before the lack of memory that caused it. */
const LATE_OOM_MS = 300;

const eventSchema = z.object({
  Action: z.string(),
  Actor: z.object({ Attributes: z.object({ exitCode: z.coerce.number().optional() }) }),
});

export async function runContainer(
  engine: Engine,
  holdings: Holdings,
  plan: ContainerPlan,
  signal: AbortSignal,
): Promise<SandboxResult> {
  const supervisor = new Supervisor(plan.request, plan.layout, plan.mark, signal);
  const lost = plan.relay?.lost;
  lost?.throwIfAborted();
  lost?.addEventListener("abort", () => supervisor.fail(lost.reason));
  const id = await holdings.createContainer("sandbox", containerSpec(plan, engine));
  const run = new ContainerRun(engine, id, plan, supervisor);
  const hasExited = await Promise.race([
    run.follow().then(
      () => true,
      (error: unknown) => supervisor.fail(error),
    ),
    supervisor.interrupted,
  ]);
  run.disconnect();
  // Removal is also what kills one that still runs.
  const removed = hasExited ? holdings.removeSoon(id) : holdings.removeContainer(id);
  const [result, removal] = await Promise.allSettled([supervisor.result(), removed]);
  if (result.status === "rejected") throw result.reason;
  if (removal.status === "rejected") throw removal.reason;
  return result.value;
}

/** The connections to one container, from before its start until its end. */
class ContainerRun {
  readonly #engine: Engine;
  readonly #id: string;
  readonly #plan: ContainerPlan;
  readonly #supervisor: Supervisor;
  readonly #disconnected = new AbortController();

  constructor(engine: Engine, id: string, plan: ContainerPlan, supervisor: Supervisor) {
    this.#engine = engine;
    this.#id = id;
    this.#plan = plan;
    this.#supervisor = supervisor;
  }

  async follow(): Promise<void> {
    const { request, mark } = this.#plan;
    const supervisor = this.#supervisor;
    // stdin has its own connection: on a shared one, input that is never read would cut the output short.
    const [output, stdin] = await Promise.all([
      this.#attach("stdout", "stderr"),
      hasStdin(this.#plan) ? this.#attach("stdin") : null,
    ]);
    if (stdin) {
      const input = mark === null ? [request.stdin] : launcherInput(request, mark);
      feed(input, stdin.resume()).catch((error: unknown) => supervisor.fail(error));
    }
    const read = readOutput(output, {
      stdout: (bytes) => this.#running().stdout(bytes),
      stderr: (bytes) => this.#running().stderr(bytes),
    });
    const [exitCode] = await Promise.all([this.#exitCode(), read, this.#start()]);
    if (mark === null) {
      supervisor.commandEnded();
      supervisor.exited(exitCode);
    }
    if ([exitCode, supervisor.exitCode].includes(SIGKILLED)) await sleep(LATE_OOM_MS);
  }

  disconnect(): void {
    this.#disconnected.abort();
  }

  async #attach(...streams: ("stdin" | "stdout" | "stderr")[]): Promise<Duplex> {
    const { signal } = this.#disconnected;
    const socket = await attach(this.#engine.streams, this.#id, streams, signal);
    signal.addEventListener("abort", () => socket.destroy());
    return socket;
  }

  async #start(): Promise<void> {
    // A launcher waits for the turn by itself.
    if (this.#plan.mark === null) await this.#plan.request.turn;
    this.#disconnected.signal.throwIfAborted();
    try {
      await this.#engine.api.getContainer(this.#id).start();
    } catch (error) {
      throw startFailure(error, this.#engine.info, this.#plan.mark !== null);
    }
    this.#running();
  }

  /** Without a launcher to say when the command starts, its first sign of life does, or the engine's answer. */
  #running(): Supervisor {
    if (this.#plan.mark === null) this.#supervisor.commandStarted();
    return this.#supervisor;
  }

  /** Only events tell a kill through the engine, which its shutdown also sends, from the command's own end. */
  async #exitCode(): Promise<number> {
    const events = await this.#engine.streams.getEvents({
      // Replays what happened before this call arrived.
      since: 1,
      filters: { container: [this.#id], event: ["oom", "kill", "die", "destroy"] },
      abortSignal: this.#disconnected.signal,
    });
    return new Promise((resolve, reject) => {
      const watch = async (): Promise<void> => {
        for await (const { Action, Actor } of messagesOf(events, eventSchema)) {
          if (Action === "oom") this.#running().hit("out_of_memory");
          else if (Action === "die" && Actor.Attributes.exitCode !== undefined) {
            resolve(Actor.Attributes.exitCode);
          } else reject(new Error("The sandbox was killed or removed from outside"));
        }
      };
      const lost = (cause?: unknown): void => reject(new Error("The Docker engine went away", { cause }));
      watch().then(lost, lost);
    });
  }
}
