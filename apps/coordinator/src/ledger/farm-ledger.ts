import {
  type Admission,
  CALL_LEASE_MS,
  type Charge,
  type Ledger,
  type LedgerBatch,
  type Reservation,
  type Settlement,
} from "@evalfarm/protocol";
import type { Logger } from "pino";
import type { Metrics } from "../metrics.ts";
import type { CallTable, StoredCall } from "../store/calls.ts";
import { Account } from "./account.ts";
import { Throttle } from "./throttle.ts";

/** Short enough that no proxy times the request out. */
const LONG_POLL_MS = 25_000;
const SWEEP_MS = 1000;
/** An account with no call for this long is dropped, and is reloaded from the store if its run continues. */
const IDLE_ACCOUNT_MS = 3_600_000;

interface Waiter {
  reservation: Reservation;
  /** When the sandbox made the call. */
  since: number;
  deadline: number;
  resolve(admission: Admission): void;
  reject(error: unknown): void;
}

/** One upstream's waiting calls, oldest first. */
interface UpstreamQueue {
  throttle: Throttle;
  waiters: Waiter[];
  timer?: NodeJS.Timeout;
}

interface LedgerServices {
  calls: CallTable;
  budgetOf: (run: string) => number | null;
  metrics: Pick<Metrics, "calls" | "tokens" | "cost">;
  logger: Logger;
}

function raise(error: unknown): never {
  throw error;
}

/** The tokens that count against `tokens_per_minute`. */
function limitedTokens({ tokens, exempt_tokens = 0 }: Pick<Reservation, "tokens" | "exempt_tokens">): number {
  return Math.max(0, tokens - exempt_tokens);
}

/** Admits each of the farm's model calls when both its upstream's rate limits and its run's budget allow it. */
export class FarmLedger implements Ledger {
  readonly #services: LedgerServices;
  readonly #queues = new Map<string, UpstreamQueue>();
  readonly #accounts = new Map<string, Account>();
  readonly #leases = new Map<string, StoredCall & { expiresAt: number }>();
  readonly #sweeper: NodeJS.Timeout;
  readonly #closed = new AbortController();

  constructor(services: LedgerServices) {
    this.#services = services;
    // The workers that made these calls may have outlived the last coordinator.
    for (const call of services.calls.stillOpen()) this.#lease(call);
    this.#sweeper = setInterval(() => {
      try {
        this.#sweep();
      } catch (error) {
        services.logger.warn({ err: error }, "could not close the calls of a lost worker");
      }
    }, SWEEP_MS);
  }

  post({ settlements, reservations, renewals }: LedgerBatch): Admission[] {
    this.#closed.signal.throwIfAborted();
    for (const id of renewals) {
      const lease = this.#leases.get(id);
      if (lease) lease.expiresAt = performance.now() + CALL_LEASE_MS;
    }
    const admissions: Admission[] = [];
    try {
      this.#services.calls.transaction(() => {
        for (const settlement of settlements) this.#settle(settlement);
        for (const [index, reservation] of reservations.entries()) {
          this.#enqueue(reservation, (admission) => (admissions[index] = admission), raise);
        }
        this.#admitAll();
      });
    } catch (error) {
      // The transaction was rolled back, so the accounts must be reloaded from the store.
      this.#accounts.clear();
      throw error;
    } finally {
      const ids = new Set(reservations.map(({ id }) => id));
      this.#dismissWhere(({ reservation }) => ids.has(reservation.id));
    }
    return admissions;
  }

  async reserve(reservation: Reservation, signal: AbortSignal): Promise<Admission> {
    this.#closed.signal.throwIfAborted();
    signal.throwIfAborted();
    const onAbort = (): void => this.#dismissWhere((waiter) => waiter.reservation === reservation);
    signal.addEventListener("abort", onAbort);
    return new Promise<Admission>((resolve, reject) => {
      this.#enqueue(reservation, resolve, reject);
      this.#admitAll();
    }).finally(() => signal.removeEventListener("abort", onAbort));
  }

  close(): void {
    this.#closed.abort(new Error("the coordinator has stopped"));
    clearInterval(this.#sweeper);
    for (const { timer } of this.#queues.values()) clearTimeout(timer);
    this.#dismissWhere(() => true);
  }

  #enqueue(reservation: Reservation, resolve: Waiter["resolve"], reject: Waiter["reject"]): void {
    const { id, upstream, waited_ms } = reservation;
    if (this.#leases.has(id)) return resolve({ kind: "granted" });
    this.#dismiss(id);
    const { waiters } = this.#queueOf(upstream);
    const now = performance.now();
    const waiter = { reservation, since: now - waited_ms, deadline: now + LONG_POLL_MS, resolve, reject };
    waiters.splice(waiters.findLastIndex(({ since }) => since <= waiter.since) + 1, 0, waiter);
  }

  #settle(settlement: Settlement): void {
    const { id, charge, pause_ms, is_answered = false } = settlement;
    this.#dismiss(id);
    // Also correct the cost of a call whose lease expired.
    const call = this.#leases.get(id) ?? this.#services.calls.find(id);
    if (!call) return;
    const account = this.#accountOf(call.run);
    const cost = charge ? charge.cost_usd : 0;
    this.#services.calls.settle(settlement);
    account.adjust(call.cost_usd, cost);
    account.onSettled(call.cost_usd, cost);
    this.#queueOf(call.upstream).throttle.pauseUntil(performance.now() + pause_ms);
    // A settlement may be sent twice, and only the first finds the lease.
    if (this.#leases.has(id)) this.#recordMetrics(call, charge, charge ? !charge.wasted : is_answered);
    this.#release(call, charge ?? { tokens: 0 });
  }

  /** A budget spans upstreams, so the end of any call may unblock any queue. */
  #admitAll(): void {
    for (const queue of this.#queues.values()) this.#admit(queue);
  }

  /** A call that waits for its run's budget does not block the calls behind it. */
  #admit(queue: UpstreamQueue): void {
    clearTimeout(queue.timer);
    for (const waiter of queue.waiters.slice()) {
      try {
        const admission = this.#admissionOf(waiter.reservation, queue);
        if (admission === "throttled") return;
        if (admission === "unfunded") continue;
        waiter.resolve(admission);
      } catch (error) {
        waiter.reject(error);
      }
      queue.waiters.splice(queue.waiters.indexOf(waiter), 1);
    }
  }

  #admissionOf(reservation: Reservation, queue: UpstreamQueue): Admission | "throttled" | "unfunded" {
    const { run } = reservation.key;
    const account = this.#accountOf(run);
    const decision = account.check(reservation, this.#services.budgetOf(run));
    if (decision.kind === "refused") return decision;
    if (decision.kind === "wait") return "unfunded";

    const now = performance.now();
    const readyAt = queue.throttle.readyAt(limitedTokens(reservation), reservation.limits, now);
    if (readyAt > now) {
      queue.timer = setTimeout(() => this.#admit(queue), Math.min(LONG_POLL_MS, Math.ceil(readyAt - now)));
      return "throttled";
    }
    const { id, upstream, tokens } = reservation;
    const cost_usd = account.reservationFor(reservation.cost_usd);
    this.#services.calls.open({ ...reservation, cost_usd });
    account.adjust(0, cost_usd);
    account.onGrant(reservation);
    this.#lease({ id, run, upstream, tokens, cost_usd }, limitedTokens(reservation));
    return { kind: "granted" };
  }

  #lease(call: StoredCall, limited = call.tokens): void {
    const now = performance.now();
    this.#leases.set(call.id, { ...call, expiresAt: now + CALL_LEASE_MS });
    this.#accountOf(call.run).markOpen(call.id);
    this.#queueOf(call.upstream).throttle.start(call.id, limited, now);
  }

  #release({ id, run, upstream }: StoredCall, used: Pick<Reservation, "tokens" | "exempt_tokens">): void {
    this.#leases.delete(id);
    this.#accountOf(run).release(id, used.tokens > 0);
    this.#queueOf(upstream).throttle.end(id, limitedTokens(used));
  }

  #recordMetrics({ upstream }: StoredCall, charge: Charge | null, isAnswered: boolean): void {
    const { calls, tokens, cost } = this.#services.metrics;
    calls.inc({ upstream, outcome: isAnswered ? "answered" : "failed" });
    tokens.inc({ upstream }, charge?.tokens ?? 0);
    cost.inc({ upstream }, charge?.cost_usd ?? 0);
  }

  #sweep(): void {
    const now = performance.now();
    this.#dismissWhere(({ deadline }) => deadline < now);
    for (const lease of this.#leases.values()) {
      if (lease.expiresAt > now) continue;
      this.#release(lease, lease);
      this.#services.calls.abandon(lease.id);
      this.#recordMetrics(lease, lease, false);
    }
    for (const [run, account] of this.#accounts) {
      if (account.idleMs(now) > IDLE_ACCOUNT_MS) this.#accounts.delete(run);
    }
    this.#admitAll();
  }

  /** Removes a call from its queue, if it is waiting. */
  #dismiss(id: string): void {
    this.#dismissWhere(({ reservation }) => reservation.id === id);
  }

  #dismissWhere(matches: (waiter: Waiter) => boolean): void {
    for (const queue of this.#queues.values()) {
      for (const waiter of queue.waiters.filter(matches)) {
        queue.waiters.splice(queue.waiters.indexOf(waiter), 1);
        waiter.resolve({ kind: "ask_again" });
      }
    }
  }

  #queueOf(upstream: string): UpstreamQueue {
    const queue = this.#queues.get(upstream) ?? { throttle: new Throttle(), waiters: [] };
    this.#queues.set(upstream, queue);
    return queue;
  }

  #accountOf(run: string): Account {
    const account = this.#accounts.get(run) ?? new Account(this.#services.calls.committed(run));
    this.#accounts.set(run, account);
    return account;
  }
}
