import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import type { FarmProcess } from "../farm-process.ts";
import type { Random } from "../simulation/random.ts";

/** A part of the farm that can fail. */
export interface Victim {
  name: string;
  kill(): Promise<unknown>;
  start(): Promise<unknown>;
  signal(signal: "SIGSTOP" | "SIGCONT"): void;
}

export type Fault = "kill" | "pause";

/** Longer than a coordinator's lease and a job's lock. */
const LONG_OUTAGE_MS = 22_000;
const SHORT_OUTAGE_MS = 3000;

export function victimOf(process: FarmProcess): Victim {
  return {
    name: process.name,
    kill: () => process.stop("SIGKILL"),
    // It refuses to start while a server that it needs is down, and a service manager would try again.
    start: () => pRetry(() => process.start(), { retries: 100, factor: 1 }),
    signal: (signal) => process.signal(signal),
  };
}

/** Keeps the victim down until `outage` has passed. */
export async function inflict(victim: Victim, fault: Fault, outage: () => Promise<unknown>): Promise<void> {
  if (fault === "kill") await victim.kill();
  else victim.signal("SIGSTOP");
  await outage();
  if (fault === "kill") await victim.start();
  else victim.signal("SIGCONT");
}

/** Random faults, which may overlap. One in five outlasts every lease. */
export class RandomFaults {
  readonly done: string[] = [];
  readonly #victims: readonly Victim[];
  readonly #random: Random;
  readonly #underway = new Map<Victim, Promise<unknown>>();

  constructor(victims: readonly Victim[], random: Random) {
    this.#victims = victims;
    this.#random = random;
  }

  /** Resolves once the fault has begun. */
  async next(): Promise<void> {
    const victim = this.#victims[Math.floor(this.#random.uniform() * this.#victims.length)] as Victim;
    const fault = this.#random.uniform() < 0.5 ? "kill" : "pause";
    const outageMs = this.#random.uniform() < 0.2 ? LONG_OUTAGE_MS : this.#random.uniform() * SHORT_OUTAGE_MS;
    await this.#underway.get(victim);
    this.done.push(`${victim.name} ${fault}`);
    console.log(
      `${new Date().toISOString()} ${this.done.length}: ${fault} ${victim.name} for ${Math.round(outageMs)} ms`,
    );
    this.#underway.set(
      victim,
      inflict(victim, fault, () => sleep(outageMs)),
    );
  }

  async recovered(): Promise<void> {
    await Promise.all(this.#underway.values());
  }
}
