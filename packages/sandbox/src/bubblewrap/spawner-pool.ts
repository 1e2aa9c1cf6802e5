import type { Caps } from "@evalfarm/protocol";
import type { Logger } from "pino";
import { Cgroup } from "./cgroup.ts";
import type { Hierarchy } from "./hierarchies.ts";
import { inheritedFds } from "./inherited-fds.ts";
import { Spawner, type SpawnerPlan } from "./spawner.ts";

/** As root, a spawner keeps the host's mounts as they were when it started, so it must be replaced soon. */
const MAX_AGE_MS = 10_000;
const MAX_IDLE = 64;
/** The kernel frees some of a sandbox's memory late. Above this fraction of the cap, the cgroup is not reused. */
const MAX_RESIDUAL_MEMORY = 1 / 32;

type SpawnerRequest = Pick<SpawnerPlan, "argv" | "gateway"> & { caps: Caps };

/** Reuses idle spawners for sandboxes with the same mounts and caps. */
export class SpawnerPool {
  readonly #cgroups: readonly Hierarchy[];
  readonly #logger: Logger;
  readonly #inheritedFds = inheritedFds();
  /** The spawners that may be reused, each with the key of its mounts and caps. */
  readonly #reusable = new Map<Spawner, { key: string; expiry: NodeJS.Timeout }>();
  readonly #idle = new Set<Spawner>();
  readonly #closing = new Set<Promise<void>>();
  #created = 0;

  constructor(cgroups: readonly Hierarchy[], logger: Logger) {
    this.#cgroups = cgroups;
    this.#logger = logger;
  }

  async acquire({ argv, caps, gateway }: SpawnerRequest): Promise<Spawner> {
    const key = JSON.stringify(caps) + argv.join("\0");
    for (const idle of this.#idle) {
      if (this.#reusable.get(idle)?.key === key && idle.isAlive && this.#idle.delete(idle)) return idle;
    }
    const cgroup = new Cgroup(this.#cgroups, String((this.#created += 1)), caps);
    try {
      cgroup.create();
      const spawner = new Spawner({ argv, cgroup, inheritedFds: this.#inheritedFds, gateway });
      // A spawner with a gateway owns its sandbox's network namespace, so it is never reused.
      if (!gateway) {
        const expiry = setTimeout(() => this.#retire(spawner), MAX_AGE_MS).unref();
        this.#reusable.set(spawner, { key, expiry });
      }
      return spawner;
    } catch (error) {
      await cgroup.remove();
      throw error;
    }
  }

  /** Returns a spawner to the pool. Call it only if the command exited by itself. */
  release(spawner: Spawner): void {
    const isReusable = this.#reusable.has(spawner) && spawner.isAlive;
    if (!isReusable || spawner.cgroup.memoryFractionUsed() > MAX_RESIDUAL_MEMORY) {
      return void this.discard(spawner);
    }
    this.#idle.add(spawner);
    const [oldest] = this.#idle;
    if (oldest && this.#idle.size > MAX_IDLE) void this.discard(oldest);
  }

  discard(spawner: Spawner): Promise<void> {
    this.#idle.delete(spawner);
    this.#retire(spawner);
    const closed = spawner
      .close()
      .catch((err: unknown) => this.#logger.warn({ err }, "could not remove a cgroup"))
      .finally(() => this.#closing.delete(closed));
    this.#closing.add(closed);
    return closed;
  }

  async close(): Promise<void> {
    for (const spawner of this.#idle) void this.discard(spawner);
    await Promise.all(this.#closing);
  }

  #retire(spawner: Spawner): void {
    clearTimeout(this.#reusable.get(spawner)?.expiry);
    this.#reusable.delete(spawner);
    if (this.#idle.has(spawner)) void this.discard(spawner);
  }
}
