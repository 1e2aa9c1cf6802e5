import {
  type Admission,
  ApiRefusal,
  CALL_LEASE_MS,
  type Charge,
  type Ledger,
  type LedgerBatch,
  type Reservation,
  type Settlement,
} from "@evalfarm/protocol";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import type { Metrics } from "../metrics.ts";
import type { CallTable, StoredCall } from "../store/calls.ts";
import { Account } from "./account.ts";
import { Throttle } from "./throttle.ts";

/** Short enough that no proxy times the request out. */
const LONG_POLL_MS = 25_000;
const REMEMBERED_SETTLEMENTS = 50_000;
const SWEEP_MS = 1000;
/** An account with no call for this long is dropped, and is reloaded from the store if its run continues. */
const IDLE_ACCOUNT_MS = 3_600_000;

interface Waiter {
  reservation: Reservation;
  /** When the sandbox made the call. */
  since: number;
  deadline: number;
  resolve(admission: Admission | Promise<Admission>): void;
}

/** One upstream's waiting calls, oldest first. */
interface UpstreamQueue {
  throttle: Throttle;
  waiters: Waiter[];
  timer?: NodeJS.Timeout;
}

interface Lease extends StoredCall {
  expiresAt: number;
  /** Settles once the call is in the store. Only then may it be sent. */
  granted: Promise<Admission>;
}

interface LedgerServices {
  calls: CallTable;
  budgetOf: (run: string) => Promise<number | null>;
  /** Whether runs were going under an earlier ledger, whose last minute of tokens is lost. */
  isSuccessor: boolean;
  metrics: Pick<Metrics, "calls" | "tokens" | "cost">;
  logger: Logger;
}

/** The tokens that count against `tokens_per_minute`. */
function limitedTokens({ tokens, exempt_tokens = 0 }: Pick<Reservation, "tokens" | "exempt_tokens">): number {
  return Math.max(0, tokens - exempt_tokens);
}

/**
 * Admits each of the farm's model calls when both its upstream's rate limits and its run's budget allow it. A request
 * first reads what it needs from the store, then decides in memory without a pause, and last waits for its writes.
 */
export class FarmLedger implements Ledger {
  readonly #services: LedgerServices;
  readonly #queues = new Map<string, UpstreamQueue>();
  readonly #accounts = new Map<string, Account>();
  readonly #leases = new Map<string, Lease>();
  /** A copy of a request that was sent again can arrive after its call has ended, and must not reserve it anew. */
  readonly #settled = new LRUCache<string, true>({ max: REMEMBERED_SETTLEMENTS });
  readonly #unknownUntil: number;
  readonly #sweeper: NodeJS.Timeout;
  readonly #closed = new AbortController();

  private constructor(services: LedgerServices) {
    this.#services = services;
    this.#unknownUntil = services.isSuccessor ? performance.now() : -Infinity;
    this.#sweeper = setInterval(() => this.#sweep(), SWEEP_MS);
  }

  /** A farm has one open ledger at a time. */
  static async open(services: LedgerServices): Promise<FarmLedger> {
    // The workers that made these calls may have outlived the last ledger.
    const calls = await services.calls.stillOpen();
    const ledger = new FarmLedger(services);
    await ledger.#loadAccounts(calls.map(({ run }) => run)).catch((error: unknown) => {
      ledger.close();
      throw error;
    });
    for (const call of calls) void ledger.#lease(call, call.tokens, Promise.resolve());
    return ledger;
  }

  async post({ settlements, reservations, renewals }: LedgerBatch): Promise<Admission[]> {
    for (const id of renewals) this.#renew(id);
    // Also correct the cost of a call whose lease expired.
    const calls = await Promise.all(
      settlements.map(async ({ id }) => this.#leases.get(id) ?? this.#services.calls.find(id)),
    );
    await this.#loadAccounts([
      ...reservations.map(({ key }) => key.run),
      ...calls.flatMap((call) => call?.run ?? []),
    ]);

    const settled = settlements.map((settlement, index) => this.#settle(settlement, calls[index]));
    const admissions = reservations.map((reservation) => this.#enqueue(reservation));
    this.#admitAll();
    const ids = new Set(reservations.map(({ id }) => id));
    this.#dismissWhere(({ reservation }) => ids.has(reservation.id));
    return (await Promise.all([Promise.all(admissions), ...settled]))[0];
  }

  async reserve(reservation: Reservation, signal: AbortSignal): Promise<Admission> {
    await this.#loadAccounts([reservation.key.run]);
    signal.throwIfAborted();
    const onAbort = (): void => this.#dismissWhere((waiter) => waiter.reservation === reservation);
    signal.addEventListener("abort", onAbort);
    const admission = this.#enqueue(reservation);
    this.#admitAll();
    return admission.finally(() => signal.removeEventListener("abort", onAbort));
  }

  close(): void {
    this.#closed.abort(new ApiRefusal(503, "the coordinator has stopped"));
    clearInterval(this.#sweeper);
    for (const { timer } of this.#queues.values()) clearTimeout(timer);
    this.#dismissWhere(() => true);
  }

  /** Reads the budgets each time, since a resume at another coordinator may have changed them. */
  async #loadAccounts(runs: readonly string[]): Promise<void> {
    this.#closed.signal.throwIfAborted();
    const { calls, budgetOf } = this.#services;
    for (const run of new Set(runs)) {
      const loaded = this.#accounts.get(run) ?? new Account(await calls.committed(run));
      // Another request may have loaded it meanwhile, and reserved from it.
      const account = this.#accounts.get(run) ?? loaded;
      this.#accounts.set(run, account);
      account.touch();
      account.budgetUsd = await budgetOf(run);
    }
    this.#closed.signal.throwIfAborted();
  }

  #renew(id: string): void {
    const lease = this.#leases.get(id);
    if (lease) lease.expiresAt = performance.now() + CALL_LEASE_MS;
  }

  #enqueue(reservation: Reservation): Promise<Admission> {
    const { id, upstream, waited_ms } = reservation;
    const lease = this.#leases.get(id);
    if (lease) return lease.granted;
    if (this.#settled.has(id)) return Promise.resolve({ kind: "refused", message: "the call has ended" });
    this.#dismiss(id);
    const { waiters } = this.#queueOf(upstream);
    const now = performance.now();
    return new Promise((resolve) => {
      const waiter = { reservation, since: now - waited_ms, deadline: now + LONG_POLL_MS, resolve };
      waiters.splice(waiters.findLastIndex(({ since }) => since <= waiter.since) + 1, 0, waiter);
    });
  }

  async #settle(settlement: Settlement, known: StoredCall | undefined): Promise<void> {
    const { id, charge, pause_ms, is_answered = false } = settlement;
    this.#dismiss(id);
    this.#settled.set(id, true);
    const lease = this.#leases.get(id);
    const call = lease ?? known;
    if (!call) return;
    const account = this.#accountOf(call.run);
    const cost = charge ? charge.cost_usd : 0;
    account.adjust(call.cost_usd, cost);
    account.onSettled(call.cost_usd, cost);
    this.#queueOf(call.upstream).throttle.pauseUntil(performance.now() + pause_ms);
    // A settlement may be sent twice, and only the first finds the lease.
    if (lease) this.#recordMetrics(call, charge, charge ? !charge.wasted : is_answered);
    this.#release(call, charge ?? { tokens: 0 });
    let isRecorded = false;
    try {
      // A commit that was retried finds its own change, so with a lease it counts whether or not a row changed.
      isRecorded = (await this.#services.calls.settle(settlement)) || lease !== undefined;
    } finally {
      if (!isRecorded) account.adjust(cost, call.cost_usd);
    }
  }

  /** A budget spans upstreams, so the end of any call may unblock any queue. */
  #admitAll(): void {
    for (const queue of this.#queues.values()) this.#admit(queue);
  }

  /** A call that waits for its run's budget does not block the calls behind it. */
  #admit(queue: UpstreamQueue): void {
    clearTimeout(queue.timer);
    for (const waiter of queue.waiters.slice()) {
      const admission = this.#admissionOf(waiter.reservation, queue);
      if (admission === "throttled") return;
      if (admission === "unfunded") continue;
      waiter.resolve(admission);
      queue.waiters.splice(queue.waiters.indexOf(waiter), 1);
    }
  }

  #admissionOf(
    reservation: Reservation,
    queue: UpstreamQueue,
  ): Admission | Promise<Admission> | "throttled" | "unfunded" {
    const { run } = reservation.key;
    const account = this.#accountOf(run);
    const decision = account.check(reservation);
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
    const recorded = this.#services.calls.open({ ...reservation, cost_usd });
    account.adjust(0, cost_usd);
    account.onGrant(reservation);
    return this.#lease({ id, run, upstream, tokens, cost_usd }, limitedTokens(reservation), recorded);
  }

  /** The lease's time runs from when the call is recorded, since its worker cannot renew it before. */
  #lease(call: StoredCall, limited: number, recorded: Promise<void>): Promise<Admission> {
    const account = this.#accountOf(call.run);
    const granted = recorded.then(
      (): Admission => {
        this.#renew(call.id);
        return { kind: "granted" };
      },
      (error: unknown) => {
        account.adjust(call.cost_usd, 0);
        this.#release(call, { tokens: 0 });
        throw error;
      },
    );
    this.#leases.set(call.id, { expiresAt: Infinity, granted, ...call });
    account.markOpen(call.id);
    this.#queueOf(call.upstream).throttle.start(call.id, limited, performance.now());
    return granted;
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
      this.#services.calls.abandon(lease.id).catch((error: unknown) => {
        this.#services.logger.warn({ err: error }, "could not close a call of a lost worker");
      });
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
    const queue = this.#queues.get(upstream) ?? { throttle: new Throttle(this.#unknownUntil), waiters: [] };
    this.#queues.set(upstream, queue);
    return queue;
  }

  #accountOf(run: string): Account {
    const account = this.#accounts.get(run);
    if (!account) throw new Error(`The account of run ${run} is not loaded`);
    return account;
  }
}
