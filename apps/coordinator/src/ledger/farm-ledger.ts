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

/** A held request is answered before any proxy would give up on it. */
const LONGEST_HOLD_MS = 25_000;
const SWEEP_MS = 1000;
/** After this long without a call, an account is dropped. It is read from the store if its run goes on. */
const IDLE_ACCOUNT_MS = 3_600_000;

interface Waiter {
  reservation: Reservation;
  /** When the sandbox made the call. */
  since: number;
  heldUntil: number;
  resolve(admission: Admission): void;
  reject(error: unknown): void;
}

/** One upstream's calls that have yet to go, oldest first. */
interface Line {
  throttle: Throttle;
  waiters: Waiter[];
  timer?: NodeJS.Timeout;
}

export interface LedgerParts {
  calls: CallTable;
  budgetOf: (run: string) => number | null;
  metrics: Pick<Metrics, "calls" | "tokens" | "cost">;
  logger: Logger;
}

function raise(error: unknown): never {
  throw error;
}

/** What a call counts for against `tokens_per_minute`. */
function limitedTokens({ tokens, exempt_tokens = 0 }: Pick<Reservation, "tokens" | "exempt_tokens">): number {
  return Math.max(0, tokens - exempt_tokens);
}

/** Lets each model call of the farm go when its upstream's limits and its run's budget both allow it. */
export class FarmLedger implements Ledger {
  readonly #calls: CallTable;
  readonly #budgetOf: (run: string) => number | null;
  readonly #metrics: LedgerParts["metrics"];
  readonly #lines = new Map<string, Line>();
  readonly #accounts = new Map<string, Account>();
  readonly #leases = new Map<string, StoredCall & { expiresAt: number }>();
  readonly #sweeper: NodeJS.Timeout;
  readonly #closed = new AbortController();

  constructor({ calls, budgetOf, metrics, logger }: LedgerParts) {
    this.#metrics = metrics;
    this.#calls = calls;
    this.#budgetOf = budgetOf;
    // Their workers may have outlived the last coordinator.
    for (const call of calls.stillOpen()) this.#lease(call);
    this.#sweeper = setInterval(() => {
      try {
        this.#sweep();
      } catch (error) {
        logger.warn({ err: error }, "could not close the calls of a lost worker");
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
      this.#calls.together(() => {
        for (const settlement of settlements) this.#settle(settlement);
        for (const [index, reservation] of reservations.entries()) {
          this.#enter(reservation, (admission) => (admissions[index] = admission), raise);
        }
        this.#admitAll();
      });
    } catch (error) {
      // They have run ahead of the store, and are read from it again.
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
    const giveUp = (): void => this.#dismissWhere((waiter) => waiter.reservation === reservation);
    signal.addEventListener("abort", giveUp);
    return new Promise<Admission>((resolve, reject) => {
      this.#enter(reservation, resolve, reject);
      this.#admitAll();
    }).finally(() => signal.removeEventListener("abort", giveUp));
  }

  close(): void {
    this.#closed.abort(new Error("the coordinator has stopped"));
    clearInterval(this.#sweeper);
    for (const { timer } of this.#lines.values()) clearTimeout(timer);
    this.#dismissWhere(() => true);
  }

  #enter(reservation: Reservation, resolve: Waiter["resolve"], reject: Waiter["reject"]): void {
    const { id, upstream, waited_ms } = reservation;
    if (this.#leases.has(id)) return resolve({ kind: "granted" });
    this.#dismiss(id);
    const { waiters } = this.#lineOf(upstream);
    const now = performance.now();
    const waiter = { reservation, since: now - waited_ms, heldUntil: now + LONGEST_HOLD_MS, resolve, reject };
    waiters.splice(waiters.findLastIndex(({ since }) => since <= waiter.since) + 1, 0, waiter);
  }

  #settle(settlement: Settlement): void {
    const { id, charge, pause_ms } = settlement;
    this.#dismiss(id);
    // One whose lease has lapsed is put right too.
    const call = this.#leases.get(id) ?? this.#calls.find(id);
    if (!call) return;
    const account = this.#accountOf(call.run);
    const cost = charge ? charge.cost_usd : 0;
    this.#calls.settle(settlement);
    account.change(call.cost_usd, cost);
    account.noteCost(call.cost_usd, cost);
    this.#lineOf(call.upstream).throttle.pauseUntil(performance.now() + pause_ms);
    // A settlement may be sent twice, and only the first finds the lease.
    if (this.#leases.has(id)) this.#count(call, charge, charge && !charge.wasted ? "answered" : "failed");
    this.#release(call, charge ?? { tokens: 0 });
  }

  /** A budget spans upstreams, so the end of a call may free any line. */
  #admitAll(): void {
    for (const line of this.#lines.values()) this.#admit(line);
  }

  /** A run that waits on its own budget holds up no other. */
  #admit(line: Line): void {
    clearTimeout(line.timer);
    for (const waiter of line.waiters.slice()) {
      try {
        const admission = this.#admissionOf(waiter.reservation, line);
        if (admission === "throttled") return;
        if (admission === "unfunded") continue;
        waiter.resolve(admission);
      } catch (error) {
        waiter.reject(error);
      }
      line.waiters.splice(line.waiters.indexOf(waiter), 1);
    }
  }

  #admissionOf(asked: Reservation, line: Line): Admission | "throttled" | "unfunded" {
    const { run } = asked.key;
    const account = this.#accountOf(run);
    const ruling = account.rule(asked, this.#budgetOf(run));
    if (ruling.kind === "refused") return ruling;
    if (ruling.kind === "wait") return "unfunded";

    const now = performance.now();
    const readyAt = line.throttle.readyAt(limitedTokens(asked), asked.limits, now);
    if (readyAt > now) {
      line.timer = setTimeout(() => this.#admit(line), Math.min(LONGEST_HOLD_MS, Math.ceil(readyAt - now)));
      return "throttled";
    }
    const { id, upstream, tokens } = asked;
    const cost_usd = account.reservationFor(asked.cost_usd);
    this.#calls.open({ ...asked, cost_usd });
    account.change(0, cost_usd);
    account.noteGrant(asked);
    this.#lease({ id, run, upstream, tokens, cost_usd }, limitedTokens(asked));
    return { kind: "granted" };
  }

  #lease(call: StoredCall, limited = call.tokens): void {
    const now = performance.now();
    this.#leases.set(call.id, { ...call, expiresAt: now + CALL_LEASE_MS });
    this.#accountOf(call.run).hold(call.id);
    this.#lineOf(call.upstream).throttle.start(call.id, limited, now);
  }

  #release({ id, run, upstream }: StoredCall, used: Pick<Reservation, "tokens" | "exempt_tokens">): void {
    this.#leases.delete(id);
    this.#accountOf(run).release(id, used.tokens > 0);
    this.#lineOf(upstream).throttle.end(id, limitedTokens(used));
  }

  #count({ upstream }: StoredCall, charge: Charge | null, outcome: string): void {
    this.#metrics.calls.inc({ upstream, outcome });
    this.#metrics.tokens.inc({ upstream }, charge?.tokens ?? 0);
    this.#metrics.cost.inc({ upstream }, charge?.cost_usd ?? 0);
  }

  #sweep(): void {
    const now = performance.now();
    this.#dismissWhere(({ heldUntil }) => heldUntil < now);
    for (const lease of this.#leases.values()) {
      if (lease.expiresAt > now) continue;
      this.#release(lease, lease);
      this.#calls.abandon(lease.id);
      this.#count(lease, lease, "failed");
    }
    for (const [run, account] of this.#accounts) {
      if (account.idleMs(now) > IDLE_ACCOUNT_MS) this.#accounts.delete(run);
    }
    this.#admitAll();
  }

  /** Takes a call out of its line, if it is in one. */
  #dismiss(id: string): void {
    this.#dismissWhere(({ reservation }) => reservation.id === id);
  }

  #dismissWhere(isMeant: (waiter: Waiter) => boolean): void {
    for (const line of this.#lines.values()) {
      for (const waiter of line.waiters.filter(isMeant)) {
        line.waiters.splice(line.waiters.indexOf(waiter), 1);
        waiter.resolve({ kind: "ask_again" });
      }
    }
  }

  #lineOf(upstream: string): Line {
    const line = this.#lines.get(upstream) ?? { throttle: new Throttle(), waiters: [] };
    this.#lines.set(upstream, line);
    return line;
  }

  #accountOf(run: string): Account {
    const account = this.#accounts.get(run) ?? new Account(this.#calls.committed(run));
    this.#accounts.set(run, account);
    return account;
  }
}
