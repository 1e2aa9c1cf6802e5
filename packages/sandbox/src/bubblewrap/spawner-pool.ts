import type { Caps } from "@evalfarm/protocol";
import type { Logger } from "pino";
import type { GatewayLink } from "../sandbox.ts";
import { Cgroup } from "./cgroup.ts";
import type { Hierarchy } from "./hierarchies.ts";
import { inheritedFds } from "./inherited-fds.ts";
import { Spawner } from "./spawner.ts";

/** As root, a spawner keeps the host's folders as it found them, so it must not last. */
const LIFE_MS = 10_000;
const MAX_IDLE = 64;
/** The kernel frees some of a sandbox's memory late. More than this share of the cap would be felt by the next one. */
const MAX_LEFT_OVER = 1 / 32;

export interface Wanted {
  argv: readonly string[];
  caps: Caps;
  gateway: GatewayLink | undefined;
}

/** Keeps spawners between sandboxes, for the next one that asks for the same folders and caps. */
export class SpawnerPool {
  readonly #cgroups: readonly Hierarchy[];
  readonly #logger: Logger;
  readonly #inheritedFds = inheritedFds();
  /** Those that may serve again, with what they are for. */
  readonly #young = new Map<Spawner, { purpose: string; life: NodeJS.Timeout }>();
  readonly #idle = new Set<Spawner>();
  readonly #closing = new Set<Promise<void>>();
  #made = 0;

  constructor(cgroups: readonly Hierarchy[], logger: Logger) {
    this.#cgroups = cgroups;
    this.#logger = logger;
  }

  async take({ argv, caps, gateway }: Wanted): Promise<Spawner> {
    const purpose = JSON.stringify([argv, caps]);
    for (const idle of this.#idle) {
      if (this.#young.get(idle)?.purpose === purpose && idle.isAlive && this.#idle.delete(idle)) return idle;
    }
    const cgroup = new Cgroup(this.#cgroups, String((this.#made += 1)), caps);
    try {
      cgroup.create();
      const spawner = new Spawner({ argv, cgroup, inheritedFds: this.#inheritedFds, gateway });
      // With a gateway it holds the sandbox's network, which no other may have.
      if (!gateway) {
        this.#young.set(spawner, { purpose, life: setTimeout(() => this.#age(spawner), LIFE_MS).unref() });
      }
      return spawner;
    } catch (error) {
      await cgroup.remove();
      throw error;
    }
  }

  /** For a spawner whose command came to its own end. */
  giveBack(spawner: Spawner): void {
    if (!this.#young.has(spawner) || !spawner.isAlive || spawner.cgroup.memoryShare() > MAX_LEFT_OVER) {
      return void this.discard(spawner);
    }
    this.#idle.add(spawner);
    const [oldest] = this.#idle;
    if (oldest && this.#idle.size > MAX_IDLE) void this.discard(oldest);
  }

  discard(spawner: Spawner): Promise<void> {
    this.#idle.delete(spawner);
    this.#age(spawner);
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

  #age(spawner: Spawner): void {
    clearTimeout(this.#young.get(spawner)?.life);
    this.#young.delete(spawner);
    if (this.#idle.has(spawner)) void this.discard(spawner);
  }
}
