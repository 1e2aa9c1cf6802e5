import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { OOM_EVENT_DELAY_MS, SIGKILL_EXIT_CODE } from "../driver.ts";
import { type ContainerPlan, containerSpec, hasStdin, type VolumePlan } from "./container-spec.ts";
import { type Engine, statusOf } from "./engine.ts";
import type { ContainerEvents } from "./events.ts";
import type { EngineResources } from "./resources.ts";
import { startFailure } from "./start-failure.ts";
import { attach, readOutput } from "./streams.ts";

/** @param verifyVolumes gives the volumes for a second try, if the engine refuses to create the container. */
export async function runContainer(
  engine: Engine,
  resources: EngineResources,
  plan: ContainerPlan,
  verifyVolumes: () => Promise<VolumePlan>,
): Promise<void> {
  const { init, relay } = plan;
  relay?.lost.throwIfAborted();
  relay?.lost.addEventListener("abort", () => init.onError(relay.lost.reason));
  const create = (volumes: VolumePlan): Promise<string> =>
    resources.createContainer("sandbox", containerSpec({ ...plan, ...volumes }, engine));
  const id = await create(plan).catch(async (error: unknown) => {
    if (statusOf(error) === undefined) throw error;
    return create(await verifyVolumes());
  });
  const connections = new AbortController();
  const exited = startAndWait(engine, resources.events, id, plan, connections.signal).then(() => "exited");
  const end = async (): Promise<string | void> => {
    const ending = await Promise.race([exited, init.killRequested]);
    connections.abort();
    if (engine.isPodman && (await ranOutOfMemory(engine, id, ending === "exited"))) init.onOutOfMemory();
    return ending;
  };
  const [outcome] = await Promise.allSettled([end()]);
  connections.abort();
  if (outcome.status === "rejected") {
    await resources.removeContainer(id).catch(() => {});
    throw outcome.reason;
  }
  // Removing a container also kills it.
  await (outcome.value === "exited" ? resources.removeInBackground(id) : resources.removeContainer(id));
}

/** For an engine with no such event. It tells only of a container that has stopped. */
async function ranOutOfMemory({ api }: Engine, id: string, hasExited: boolean): Promise<boolean> {
  const container = api.getContainer(id);
  if (!hasExited) await container.kill().catch(() => {});
  return (await container.inspect()).State.OOMKilled;
}

/** Resolves when the container has exited and its output is read. `signal` closes the connections to it. */
async function startAndWait(
  engine: Engine,
  events: ContainerEvents,
  id: string,
  plan: ContainerPlan,
  signal: AbortSignal,
): Promise<void> {
  const { init, direct } = plan;
  const connect = async (...streams: ("stdin" | "stdout" | "stderr")[]): Promise<Duplex> => {
    const socket = await attach(engine.streams, id, streams, signal);
    signal.addEventListener("abort", () => socket.destroy());
    return socket;
  };
  // stdin has its own connection. On a shared one, input that is never read would cut the output short, and so would
  // the end of the input behind a proxy such as socat, which drops a half-closed connection.
  const [output, stdin] = await Promise.all([
    connect("stdout", "stderr"),
    hasStdin(plan) ? connect("stdin") : null,
  ]);
  if (direct) stdin?.resume().end(direct.stdin);
  else if (stdin) init.onStdin(stdin.resume());

  // A direct command has started once it shows any sign of life, or the engine says so.
  const read = readOutput(output, {
    stdout: (bytes) => (direct?.onStart(), init.onStdout(bytes)),
    stderr: (bytes) => (direct?.onStart(), init.onStderr(bytes)),
  });
  const exited = events.exitOf(id, signal, () => (direct?.onStart(), init.onOutOfMemory()));
  const start = async (): Promise<void> => {
    await direct?.startAfter;
    signal.throwIfAborted();
    try {
      await engine.api.getContainer(id).start();
    } catch (error) {
      throw startFailure(error, engine.info, !direct);
    }
    direct?.onStart();
  };
  const [exitCode] = await Promise.all([exited, read, start()]);
  direct?.onExit(exitCode);
  if ([exitCode, init.exitCode].includes(SIGKILL_EXIT_CODE)) await sleep(OOM_EVENT_DELAY_MS);
}
