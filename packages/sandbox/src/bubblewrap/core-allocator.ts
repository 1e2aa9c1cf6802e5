import { readFileSync } from "node:fs";

/** Without a CPU cgroup, each sandbox is pinned to some cores. This chooses the least used ones. */
export class CoreAllocator {
  readonly #users = new Map(allowedCores().map((core) => [core, 0]));

  acquire(cpus: number): number[] {
    const byUse = [...this.#users].sort(([, a], [, b]) => a - b);
    const cores = byUse.slice(0, Math.ceil(cpus)).map(([core]) => core);
    this.#count(cores, 1);
    return cores;
  }

  release(cores: readonly number[]): void {
    this.#count(cores, -1);
  }

  #count(cores: readonly number[], change: number): void {
    for (const core of cores) this.#users.set(core, (this.#users.get(core) ?? 0) + change);
  }
}

function allowedCores(): number[] {
  const list = /^Cpus_allowed_list:\s+(.+)$/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1];
  return (list?.split(",") ?? []).flatMap((range) => {
    const [first = 0, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
}
