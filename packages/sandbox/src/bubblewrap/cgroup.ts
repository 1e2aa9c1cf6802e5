import { closeSync, existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { readdir, readFile, rmdir } from "node:fs/promises";
import { join } from "node:path";
import type { Caps } from "@evalfarm/protocol";
import { codeOf } from "@evalfarm/util";
import pRetry from "p-retry";
import type { Controller, Hierarchy } from "./hierarchies.ts";

const CPU_PERIOD_MICROSECONDS = 100_000;
/** The spawner, bubblewrap's monitor and the launcher. */
const OVERHEAD_PROCESSES = 3;

/** The cgroup, in each hierarchy, of one sandbox at a time. */
export class Cgroup {
  readonly #hierarchies: Hierarchy[];
  readonly #memory: Hierarchy | undefined;
  readonly #caps: Caps;

  constructor(parents: readonly Hierarchy[], name: string, caps: Caps) {
    this.#hierarchies = parents.map((parent) => ({ ...parent, folder: join(parent.folder, name) }));
    this.#memory = this.#hierarchies.find(({ controllers }) => controllers.includes("memory"));
    this.#caps = caps;
  }

  get hierarchyCount(): number {
    return this.#hierarchies.length;
  }

  create(): void {
    for (const part of this.#hierarchies) {
      mkdirSync(part.folder);
      for (const controller of part.controllers) setLimit(part, controller, this.#caps);
    }
  }

  /** Opens the files that a process writes 0 to, to join. In cgroup v1 that avoids the global lock of being moved. */
  withJoinFds<T>(use: (fds: number[]) => T): T {
    const fds: number[] = [];
    try {
      for (const { folder, version } of this.#hierarchies) {
        fds.push(openSync(join(folder, version === 1 ? "tasks" : "cgroup.procs"), "w"));
      }
      return use(fds);
    } finally {
      for (const fd of fds) closeSync(fd);
    }
  }

  ranOutOfMemory(): boolean {
    const part = this.#memory;
    if (!part) return false;
    const events = join(part.folder, part.version === 1 ? "memory.oom_control" : "memory.events");
    return /^oom_kill [1-9]/m.test(readFileSync(events, "utf8"));
  }

  /** The fraction of the memory cap that is charged to the cgroup. */
  memoryFractionUsed(): number {
    const part = this.#memory;
    if (!part) return 0;
    const usage = join(part.folder, part.version === 1 ? "memory.usage_in_bytes" : "memory.current");
    return Number(readFileSync(usage, "utf8")) / this.#caps.memory;
  }

  async remove(): Promise<void> {
    await Promise.all(this.#hierarchies.map(({ folder }) => removeCgroup(folder)));
  }
}

function setLimit({ folder, version }: Hierarchy, controller: Controller, caps: Caps): void {
  const set = (file: string, value: number | string): void =>
    writeFileSync(join(folder, file), String(value));
  if (controller === "pids") return set("pids.max", Math.min(caps.pids + OVERHEAD_PROCESSES, 2 ** 22));
  if (controller === "memory") {
    set(version === 1 ? "memory.limit_in_bytes" : "memory.max", caps.memory);
    const [swapFile, swap] =
      version === 1 ? ["memory.memsw.limit_in_bytes", caps.memory] : ["memory.swap.max", 0];
    if (existsSync(join(folder, swapFile))) set(swapFile, swap);
    else if (version === 1) set("memory.swappiness", 0);
    return;
  }
  const quota = Math.round(caps.cpus * CPU_PERIOD_MICROSECONDS);
  try {
    set(version === 1 ? "cpu.cfs_quota_us" : "cpu.max", quota);
  } catch (error) {
    // cgroup v1 rejects a quota above its parent's, which then applies instead.
    if (codeOf(error) !== "EINVAL") throw error;
  }
}

/** Kills the cgroup's processes, and removes it and its descendants. Returns the number of its direct children. */
export async function removeCgroup(folder: string): Promise<number> {
  let children = 0;
  const empty = async (): Promise<void> => {
    // Another reaper may be removing it too.
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    const beneath = entries.filter((entry) => entry.isDirectory());
    children += beneath.length;
    await Promise.all(beneath.map(({ name }) => removeCgroup(join(folder, name))));
    const pids = await readFile(join(folder, "cgroup.procs"), "utf8").catch(() => "");
    // A process of another pid namespace is listed as 0.
    for (const pid of pids.split("\n").map(Number)) if (pid > 0) kill(pid);
  };
  await pRetry(
    () =>
      rmdir(folder).catch(async (error: unknown) => {
        if (codeOf(error) === "EBUSY") await empty();
        if (codeOf(error) !== "ENOENT") throw error;
      }),
    {
      retries: Infinity,
      maxRetryTime: 10_000,
      minTimeout: 2,
      factor: 1,
      shouldRetry: ({ error }) => codeOf(error) === "EBUSY",
    },
  );
  return children;
}

export function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
}
