import { closeSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { abortable, periodically } from "../async.ts";
import type { InitProcess } from "../driver.ts";
import type { HostImage } from "../host/host-image.ts";
import { snapshotOf } from "../memory-snapshot.ts";
import type { Processor } from "../native/executable.ts";
import { listenForParent } from "../native/programs.ts";
import { seccompFilter } from "../native/seccomp.ts";
import type { CapGap } from "../sandbox-interface.ts";
import type { SnapshotCache } from "../snapshot-cache.ts";
import { SYSTEM_FILES, variablesOf } from "../system.ts";
import { CoreAllocator } from "./core-allocator.ts";
import { fallbacksFor, MEMORY_CHECK_MS } from "./fallbacks.ts";
import { IPC_FD, LISTEN_FILE } from "./gateway-network.ts";
import type { Hierarchy } from "./hierarchies.ts";
import { EMPTY_FILE, type Invocation, invocationOf, toolFilesOf } from "./invocation.ts";
import { exceedsMemory } from "./memory-use.ts";
import type { Programs } from "./programs.ts";
import { SpawnerPool } from "./spawner-pool.ts";
import { PIPES } from "./spawner-script.ts";
import type { Spawner } from "./spawner.ts";

export interface BwrapRunner {
  capGaps: CapGap[];
  launch(image: HostImage, init: InitProcess, signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
}

/** Runs sandboxes under bwrap. The given cgroups enforce their caps, and fallbacks enforce the rest. */
export function createRunner(
  context: { programs: Programs; processor: Processor; snapshots: SnapshotCache; logger: Logger },
  cgroups: readonly Hierarchy[],
): BwrapRunner {
  const { programs, processor, snapshots, logger } = context;
  const seccomp = seccompFilter(processor);
  const systemSnapshot = snapshotOf(
    { ...SYSTEM_FILES, [EMPTY_FILE]: "" },
    { [LISTEN_FILE]: listenForParent(processor, IPC_FD) },
  );
  const { gaps, pollMemory, rlimits, taskset } = fallbacksFor(cgroups, programs);
  const toolFiles = toolFilesOf(programs);
  const spawners = new SpawnerPool(cgroups, logger);
  const allocator = new CoreAllocator();
  const invocations = new LRUCache<string, Invocation>({ max: 32 });

  async function runCapped(
    spawner: Spawner,
    options: string[],
    scratch: string[],
    init: InitProcess,
  ): Promise<void> {
    const { memory, cpus } = init.spec.caps;
    const launcher = init.argv(rlimits(init.spec.caps));
    const bwrap = [programs.bwrap, "--args", String(PIPES.options), "--", ...launcher];
    const fail = (error: unknown): void => init.onError(error);
    const checkMemory = async (): Promise<void> => {
      // Until the sandbox is set up, its PID 1 may still have the host's root folder.
      const pid = pollMemory && init.hasStarted ? spawner.initPid : undefined;
      const isOver =
        pid === undefined ? spawner.cgroup.ranOutOfMemory() : await exceedsMemory(memory, pid, scratch);
      if (isOver) init.onOutOfMemory();
    };
    const poller = periodically(MEMORY_CHECK_MS, checkMemory, fail);
    const cores = allocator.acquire(cpus);
    const argv = taskset === null ? bwrap : [taskset, "-c", cores.join(","), ...bwrap];
    await runBwrap(spawner, argv, options, seccomp, init).catch(fail);
    allocator.release(cores);
    await poller.stop();
    await checkMemory().catch(fail);
  }

  return {
    capGaps: gaps,
    close: () => spawners.close(),
    launch: (image, init, signal) =>
      snapshots.use(signal, async (acquire) => {
        const { caps, gateway } = init.spec;
        const plan = {
          layout: await init.layout(image.binds, acquire),
          links: image.links,
          system: (await acquire(systemSnapshot)).location,
          hasGateway: gateway !== undefined,
        };
        const scratch = plan.layout.filter(({ kind }) => kind === "scratch").map(({ target }) => target);
        const key = JSON.stringify([plan, [...plan.links]]);
        const invocation = invocations.get(key) ?? invocationOf(plan, programs, toolFiles);
        invocations.set(key, invocation);
        const options = [...invocation.options];
        const env = variablesOf(init.spec, image.env);
        for (const variable of Object.entries(env)) options.push("--setenv", ...variable);
        const spawner = await spawners.acquire({ argv: invocation.spawner, caps, gateway });
        try {
          await abortable(spawner.ready, signal);
          await runCapped(spawner, options, scratch, init);
        } finally {
          // As root, a spawner's sandboxes share /dev/pts, where a terminal can outlive its sandbox in a socket's queue.
          const hasLeftovers = programs.setpriv !== null && !gateway && spawner.hasTerminals();
          if (init.exitCode === null || hasLeftovers) await spawners.discard(spawner);
          else spawners.release(spawner);
        }
      }),
  };
}

/** Resolves once bwrap's processes are gone and all of its output is read. */
async function runBwrap(
  spawner: Spawner,
  argv: string[],
  options: string[],
  seccomp: Buffer,
  init: InitProcess,
): Promise<void> {
  const sockets: Socket[] = [];
  const wrap = (fd: number, writable: boolean): Socket => {
    const socket = new Socket({ fd, writable, readable: !writable }).on("error", () => {});
    sockets.push(socket);
    return socket;
  };
  // The bytes usually fit in the pipe, which saves creating a stream.
  const writeAll = (pipe: number, bytes: Buffer): void => {
    const fd = spawner.open(pipe, "write");
    const written = writeSync(fd, bytes);
    if (written === bytes.length) closeSync(fd);
    else wrap(fd, true).end(bytes.subarray(written));
  };
  const drain = (pipe: number, onData: (chunk: Buffer) => void): Promise<unknown> => {
    const socket = wrap(spawner.open(pipe, "read"), false).on("data", onData);
    return new Promise((resolve) => socket.once("end", resolve).once("close", resolve));
  };

  try {
    if (options.some((option) => option.includes("\0"))) throw new Error("A path or variable has a NUL");
    writeAll(PIPES.options, Buffer.from(`${options.join("\0")}\0`));
    writeAll(PIPES.seccomp, seccomp);
    const stdout = drain(PIPES.stdout, (chunk) => init.onStdout(chunk));
    const stderr = drain(PIPES.stderr, (chunk) => init.onStderr(chunk));
    const stdin = wrap(spawner.open(PIPES.stdin, "write"), true);
    const ended = spawner.run(argv);
    init.onStdin(stdin);
    if (await Promise.race([ended, init.killRequested.then(() => true)])) spawner.killSandbox();
    await Promise.all([ended, stdout, stderr]);
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}
