import { ReservedResources, type Resources, fitsWithin } from "@evalfarm/protocol";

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
  readonly reserved = new ReservedResources();
  readonly #capacity: Resources;
  /** Each waiting permit, with the function that resolves its `granted`. */
  readonly #waiting = new Map<Permit, () => void>();

  constructor(capacity: Resources) {
    this.#capacity = capacity;
  }

  /** A job that needs no slot may overtake the waiting ones. */
  hasRoomFor(reserve: Resources): boolean {
    const isNext = this.#waiting.size === 0 || reserve.slots === 0;
    return isNext && fitsWithin(reserve, this.reserved.total, this.#capacity);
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
    if (permit.grantedAt !== null) this.reserved.remove(permit.reserve);
    this.#waiting.delete(permit);
    for (const [next, resolve] of this.#waiting) {
      if (!fitsWithin(next.reserve, this.reserved.total, this.#capacity)) return;
      this.#waiting.delete(next);
      this.#grant(next);
      resolve();
    }
  }

  #grant(permit: Permit): Permit {
    this.reserved.add(permit.reserve);
    return Object.assign(permit, { grantedAt: performance.now() });
  }
}
