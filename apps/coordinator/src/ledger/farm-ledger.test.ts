import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CALL_LEASE_MS, type Reservation } from "@evalfarm/protocol";
import fc from "fast-check";
import pino from "pino";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Metrics } from "../metrics.ts";
import { type Store, openStore } from "../store/store.ts";
import { FarmLedger } from "./farm-ledger.ts";

let folder: string;
let store: Store;

beforeEach(async () => {
  vi.useFakeTimers();
  folder = mkdtempSync(join(tmpdir(), "eval-ledger-"));
  store = await openStore(folder);
});
afterEach(async () => {
  vi.useRealTimers();
  await store.close();
  rmSync(folder, { recursive: true });
});

async function open(budget: number | null = null, run = randomUUID(), isSuccessor = false) {
  const ledger = await FarmLedger.open({
    calls: store.calls,
    budgetOf: async (id) => (id === run ? budget : null),
    isSuccessor,
    metrics: new Metrics(),
    logger: pino({ level: "silent" }),
  });
  const nothing = { settlements: [], reservations: [], renewals: [] };
  const key = { run, measurement: "main", version: "00", variant: "v", item: 0, repeat: 1 };
  return {
    run,
    key,
    close: () => ledger.close(),
    spent: () => store.calls.spendOf(run),
    renew: (id: string) => ledger.post({ ...nothing, renewals: [id] }),
    settle: (id: string, cost_usd: number | null, tokens = 10, pause_ms = 0) => {
      const charge =
        cost_usd === null ? null : { cost_usd, tokens, model: "m", estimated: false, wasted: false };
      return ledger.post({ ...nothing, settlements: [{ id, charge, pause_ms }] });
    },
    /** Reserves a call as a worker does, and records the admission and its time. */
    ask: (more: Partial<Reservation> = {}, { signal } = new AbortController()) => {
      const asked = {
        id: randomUUID(),
        kind: "run",
        key,
        execution: randomUUID(),
        upstream: "u",
        model: "m",
        limits: {},
        is_bounded: true,
        tokens: 10,
        cost_usd: 0.1,
        waited_ms: 0,
        ...more,
      } as const;
      const since = performance.now();
      const call = {
        id: asked.id,
        kind: "ask_again",
        at: since,
        failure: "",
      };
      void (async () => {
        call.kind = (await ledger.post({ ...nothing, reservations: [asked] }))[0]!.kind;
        while (call.kind === "ask_again") {
          call.kind = (
            await ledger.reserve({ ...asked, waited_ms: asked.waited_ms + performance.now() - since }, signal)
          ).kind;
          call.at = performance.now();
        }
      })().catch((error: Error) => (call.failure = error.message));
      return call;
    },
  };
}

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const kinds = (calls: { kind: string }[]) => calls.map(({ kind }) => kind).join(" ");

test("requests are spaced evenly, and the call that has waited longest goes first", async () => {
  const { ask } = await open();
  const limits = { requests_per_minute: 60 };
  const calls = [
    ask({ limits }),
    ask({ limits }),
    ask({ limits, waited_ms: 5000 }),
    ask({ upstream: "other", limits }),
  ];
  await pass(5000);
  expect(calls.map(({ at }) => at - calls[0]!.at)).toEqual([0, 2100, 1050, 0]);
});

test("tokens count for a minute, at their actual usage, and a call over the limit goes alone", async () => {
  const { ask, settle } = await open();
  const limits = { tokens_per_minute: 1000 };
  const calls = [800, 800, 5000].map((tokens) => ask({ limits, tokens }));
  await pass(10_000);
  expect(kinds(calls)).toBe("granted ask_again ask_again");
  await settle(calls[0]!.id, 0.1, 200);
  await pass(100_000);
  expect(calls.map(({ at }) => at - calls[0]!.at)).toEqual([0, 10_000, 70_000]);
});

test("a ledger that takes over spreads its first minute's tokens, since it cannot know the last minute's", async () => {
  const { ask } = await open(null, randomUUID(), true);
  const start = performance.now();
  const calls = [100, 400, 500].map((tokens) => ask({ limits: { tokens_per_minute: 1000 }, tokens }));
  calls.push(ask({ upstream: "unlimited" }));
  await pass(70_000);
  expect(calls.map(({ at }) => at - start)).toEqual([6000, 30_000, 60_000, 0]);
});

test("one call's Retry-After delays every call to that upstream", async () => {
  const { ask, settle, spent } = await open();
  const first = ask();
  await pass();
  await settle(first.id, null, 0, 3000);
  const second = ask();
  await pass(5000);
  expect([second.at - first.at, (await spent()).calls]).toEqual([3000, 1]);
});

test("an expired lease frees its slot and leaves an estimate, which a late settlement corrects once", async () => {
  const { ask, settle, renew, spent } = await open();
  const calls = [1, 2].map(() => ask({ limits: { concurrency: 1 } }));
  await pass(CALL_LEASE_MS - 1000);
  await renew(calls[0]!.id);
  await pass(CALL_LEASE_MS - 1000);
  expect(kinds(calls)).toBe("granted ask_again");
  await pass(2000);
  expect(kinds(calls)).toBe("granted granted");
  expect(await spent()).toMatchObject({ cost_usd: 0.2, estimated_calls: 2 });
  for (const _ of [1, 2]) await settle(calls[0]!.id, 0.03);
  expect(await spent()).toMatchObject({ cost_usd: 0.13, estimated_calls: 1 });
});

test("a budget filled by reservations blocks only its own run until they settle, even across a restart", async () => {
  const first = await open(1);
  const costly = first.ask({ cost_usd: 5 });
  await pass();
  first.close();

  const { ask, settle, key } = await open(1, first.run);
  const calls = [ask(), ask({ key: { ...key, run: randomUUID() } })];
  await pass();
  expect(kinds(calls)).toBe("ask_again granted");
  await settle(costly.id, 0.9);
  await pass();
  await settle(calls[0]!.id, 0.1);
  calls.push(ask());
  await pass();
  expect(kinds(calls)).toBe("granted granted refused");
});

test("spend exceeds the budget by less than one call, if no call costs more than it reserved", async () => {
  const call = fc.record({
    reserved: fc.integer({ min: 1, max: 50 }),
    share: fc.double({ min: 0, max: 1, noNaN: true }),
    ms: fc.nat(500),
  });
  const property = fc.asyncProperty(fc.array(call, { minLength: 1, maxLength: 30 }), async (plan) => {
    const { ask, settle, spent, close } = await open(40);
    const calls = plan.map((planned) => ({
      ...planned,
      asked: ask({ cost_usd: planned.reserved }),
      isSettled: false,
    }));
    await pass();
    while (calls.some(({ asked, isSettled }) => !isSettled && asked.kind !== "refused")) {
      const next = calls
        .filter(({ asked, isSettled }) => asked.kind === "granted" && !isSettled)
        .sort((a, b) => a.ms - b.ms)[0]!;
      await settle(next.asked.id, next.reserved * next.share);
      next.isSettled = true;
      await pass();
    }
    close();
    expect((await spent()).cost_usd).toBeLessThan(
      40 + Math.max(...plan.map(({ reserved, share }) => reserved * share)) + 1e-6,
    );
    if (calls.some(({ asked }) => asked.kind === "refused")) {
      expect((await spent()).cost_usd).toBeGreaterThan(40 - 1e-6);
    }
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
});

test("under a budget, the first call with no output limit goes alone, and shows what the others must reserve", async () => {
  const { ask, settle, close } = await open(1);
  const calls = [0, 1, 2, 3].map(() => ask({ is_bounded: false, cost_usd: 0.01 }));
  const granted = () => calls.filter(({ kind }) => kind === "granted").length;
  await pass();
  expect(granted()).toBe(1);
  await settle(calls[0]!.id, 0.6);
  await pass();
  expect(granted()).toBe(2);
  close();
});

test("an aborted call leaves its queue, and a closed ledger keeps no call waiting", async () => {
  const { ask, settle, close } = await open();
  const [limits, controller] = [{ concurrency: 1 }, new AbortController()];
  const [first, aborted, next, last] = [
    ask({ limits }),
    ask({ limits }, controller),
    ask({ limits }),
    ask({ limits }),
  ];
  await pass();
  controller.abort(new Error("hung up"));
  await settle(first.id, 0);
  await pass();
  expect([aborted.failure, next.kind]).toEqual(["hung up", "granted"]);
  close();
  await pass();
  expect(last.failure).toBe("the coordinator has stopped");
});

test("an idle run's account is dropped, and its budget is still enforced", async () => {
  const { ask, settle, close } = await open(1);
  const reads = vi.spyOn(store.calls, "committed");
  async function askNow() {
    const call = ask();
    await pass();
    return call;
  }
  await settle((await askNow()).id, 1);
  vi.advanceTimersByTime(3_000_000);
  expect([(await askNow()).kind, reads.mock.calls.length]).toEqual(["refused", 1]);
  vi.advanceTimersByTime(3_700_000);
  expect([(await askNow()).kind, reads.mock.calls.length]).toEqual(["refused", 2]);
  close();
});

test("a copy of a reservation that arrives after its settlement is not charged", async () => {
  const { ask, settle, spent, close } = await open();
  const { id } = ask();
  await pass();
  await settle(id, 0.03);
  const late = ask({ id });
  await pass(2 * CALL_LEASE_MS);
  expect([late.kind, await spent()]).toMatchObject(["refused", { calls: 1, cost_usd: 0.03 }]);
  close();
});

test("a call that cannot be recorded is not granted, and takes nothing from the budget", async () => {
  const { ask, close } = await open(1);
  vi.spyOn(store.db, "commit").mockRejectedValueOnce(new Error("disk full"));
  const lost = ask({ cost_usd: 5 });
  await pass();
  const next = ask();
  await pass();
  expect([lost.failure, next.kind]).toEqual(["disk full", "granted"]);
  close();
});
