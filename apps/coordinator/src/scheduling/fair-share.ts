import type { RunQueue } from "./run-queue.ts";

type Tenant = Pick<RunQueue, "run" | "user">;

/** `servedAt` is the sequence number of the last grant to this user or run. */
const NEVER_SERVED = { running: 0, servedAt: 0 };
type Share = typeof NEVER_SERVED;

function compare(a = NEVER_SERVED, b = NEVER_SERVED): number {
  return a.running - b.running || a.servedAt - b.servedAt;
}

/** Gives a free slot to the user with the fewest slots, then to that user's run with the fewest. Ties go round-robin. */
export class FairShare {
  readonly #users = new Map<string, Share>();
  readonly #runs = new Map<string, Share>();
  #grants = 0;

  next(waiting: Iterable<RunQueue>): RunQueue | undefined {
    let best: RunQueue | undefined;
    for (const queue of waiting) if (!best || this.#compare(queue, best) < 0) best = queue;
    return best;
  }

  acquire({ run, user }: Tenant, slots: number): void {
    if (slots === 0) return;
    const servedAt = ++this.#grants;
    const grant = ({ running } = NEVER_SERVED): Share => ({ running: running + slots, servedAt });
    this.#users.set(user, grant(this.#users.get(user)));
    this.#runs.set(run, grant(this.#runs.get(run)));
  }

  release({ run, user }: Tenant, slots: number): void {
    for (const share of [this.#users.get(user), this.#runs.get(run)]) if (share) share.running -= slots;
  }

  isIdle(run: string): boolean {
    return !this.#runs.get(run)?.running;
  }

  forgetIfIdle(run: string): void {
    if (this.isIdle(run)) this.#runs.delete(run);
  }

  #compare(a: Tenant, b: Tenant): number {
    const byUser = compare(this.#users.get(a.user), this.#users.get(b.user));
    return byUser || compare(this.#runs.get(a.run), this.#runs.get(b.run));
  }
}
