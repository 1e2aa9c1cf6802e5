import type { JobRequirements } from "@evalfarm/protocol";

const RESOURCES = ["slots", "memory", "cpus", "calls"] as const;
/** Tolerance for floating-point sums of fractional cores. */
const ROUNDING = 1e-6;

/** `calls` counts the jobs that need no sandbox. */
export type Resources = Readonly<Record<(typeof RESOURCES)[number], number>>;

export const NO_RESOURCES: Resources = { slots: 0, memory: 0, cpus: 0, calls: 0 };

/**
 * The resources that a job reserves: those in its config, or else its slot's share of the worker. A `prepare` job
 * reserves none, so that a new run never waits to be checked.
 * @param slots the fraction of one slot that the job takes.
 */
export function resourcesFor(
  { sandbox: { caps, reserve, none }, isPreparing }: JobRequirements,
  capacity: Resources,
  slots: number,
): Resources {
  if (isPreparing) return NO_RESOURCES;
  if (none) return { slots: 0, memory: 0, cpus: 0, calls: 1 };
  return {
    slots,
    memory: reserve.memory ?? Math.floor(Math.min(caps.memory, (slots * capacity.memory) / capacity.slots)),
    cpus: reserve.cpus ?? Math.min(caps.cpus, (slots * capacity.cpus) / capacity.slots),
    calls: 0,
  };
}

/** A job's claim on part of its worker's resources. */
export interface Permit {
  reserve: Resources;
  /** Rejects if the job is aborted while it waits. */
  granted: Promise<void>;
  /** By `performance.now()`. Null while the job waits. */
  grantedAt: number | null;
}

/** A first-in, first-out semaphore over a worker's slots, memory and cores. */
export class ResourcePool {
  readonly capacity: Resources;
  readonly reserved = { ...NO_RESOURCES };
  #granted = 0;
  /** Each waiting permit, with the function that resolves its `granted`. */
  readonly #waiting = new Map<Permit, () => void>();

  constructor(capacity: Resources) {
    this.capacity = capacity;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** How many such jobs fit at once. Jobs that reserve nothing count as one for each slot. */
  capacityFor(reserve: Resources): number {
    let most = Infinity;
    for (const name of RESOURCES) {
      if (reserve[name]) most = Math.min(most, this.capacity[name] / reserve[name]);
    }
    return most < Infinity ? Math.floor(most + ROUNDING) : this.capacity.slots;
  }

  /** A job that needs no slot may overtake the waiting ones. */
  hasRoomFor(reserve: Resources): boolean {
    const isNext = this.#waiting.size === 0 || reserve.slots === 0;
    return isNext && this.#fits(reserve);
  }

  acquire(reserve: Resources, signal: AbortSignal): Permit {
    const permit: Permit = { reserve, granted: Promise.resolve(), grantedAt: null };
    if (this.hasRoomFor(reserve)) return this.#grant(permit);
    permit.granted = new Promise((resolve, reject) => {
      this.#waiting.set(permit, resolve);
      signal.addEventListener("abort", () => this.#waiting.delete(permit) && reject(signal.reason as Error));
    });
    // The job may fail before it awaits the permit.
    permit.granted.catch(() => {});
    return permit;
  }

  release(permit: Permit): void {
    if (permit.grantedAt !== null) this.#count(permit.reserve, -1);
    this.#waiting.delete(permit);
    for (const [next, resolve] of this.#waiting) {
      if (!this.#fits(next.reserve)) return;
      this.#waiting.delete(next);
      this.#grant(next);
      resolve();
    }
  }

  #fits(more: Resources): boolean {
    return RESOURCES.every(
      (name) => !more[name] || this.reserved[name] + more[name] <= this.capacity[name] + ROUNDING,
    );
  }

  /** The totals reset with the last job, so that rounding errors do not accumulate. */
  #count(reserve: Resources, sign: 1 | -1): void {
    this.#granted += sign;
    for (const name of RESOURCES) {
      this.reserved[name] = this.#granted && this.reserved[name] + sign * reserve[name];
    }
  }

  #grant(permit: Permit): Permit {
    this.#count(permit.reserve, 1);
    return Object.assign(permit, { grantedAt: performance.now() });
  }
}
