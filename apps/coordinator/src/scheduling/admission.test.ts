import { sum } from "@evalfarm/util";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { admitJobs } from "./admission.ts";
import { fairShares } from "./fair-share.ts";
import { Fleet } from "./fleet.ts";
import { RunQueue } from "./run-queue.ts";

afterEach(() => void vi.useRealTimers());

function queueOf(user: string, run: string, jobs: number, name = "q", requirements = {}) {
  const inRedis = new Set<string>();
  const queue = new RunQueue({
    run,
    user,
    name,
    requirements: { sandbox: {}, spec_version: 1, ...requirements },
    jobs: {
      add: async (added) => added.forEach(({ id }) => inRedis.add(id)),
      remove: async (id) => inRedis.delete(id),
    },
    onEvicted: (pending) => queue.add(pending, true),
  } as never) as RunQueue;
  for (let n = 0; n < jobs; n++) queue.add({ id: `${run}${n}`, job: { kind: "run" } } as never);
  return Object.assign(queue, { inRedis });
}

/** @param capacities by queue. */
function worker(capacities: Record<string, number>, more = {}, has_room = false) {
  const offers = Object.entries(capacities).map(([name, capacity]) => [
    name,
    { missing: null, capacity, has_room },
  ]);
  const idle = { state: "ready", spec_version: 1, started: [], prefetched: [], declined: {} };
  return { ...idle, offers: Object.fromEntries(offers), ...more } as never;
}

function admitted(queues: RunQueue[], workers: never[], others = []) {
  admitJobs(queues, others, new Fleet(workers));
  return queues.map((queue) => queue.admitted.size);
}

test("slots are shared between users first, then between a user's runs, and what one leaves goes to the rest", () => {
  const busy = () => ["a", "b", "c"].map((run) => queueOf("busy", run, 50));
  expect(admitted([...busy(), queueOf("modest", "z", 50)], [worker({ q: 6 })])).toEqual([1, 1, 1, 3]);
  const two = [worker({ q: 4 }), worker({ q: 4 })];
  expect(admitted([...busy(), queueOf("modest", "z", 2)], two)).toEqual([2, 2, 2, 2]);
});

test("the runs that other coordinators lead count as much as this one's", () => {
  const elsewhere = (id: string, user: string) => ({
    id,
    user,
    queues: [{ queue: "q", resource: "slots", waiting: { run: 90 }, running: 3 }],
  });
  const others = [elsewhere("b", "ana"), elsewhere("z", "ben")] as never;
  expect(admitted([queueOf("ana", "a", 50)], [worker({ q: 12 })], others)).toEqual([3]);
});

test("a run loses nothing to runs that use other workers or no sandbox, and a prepare job needs no share", () => {
  const queues = [
    queueOf("ana", "a", 50),
    queueOf("ben", "b", 50, "gpu"),
    queueOf("cy", "c", 50, "calls", { sandbox: { none: true } }),
    queueOf("di", "d", 3, "new", { isPreparing: true }),
  ];
  const workers = [worker({ q: 4, calls: 8, new: 4 }), worker({ q: 4, gpu: 4 })];
  expect(admitted(queues, workers)).toEqual([6, 2, 50, 3]);
});

test("with fewer slots than runs, many runs get a user no more turns, and they take turns", () => {
  const queues = [...["a", "b", "c"].map((run) => queueOf("busy", run, 9)), queueOf("modest", "z", 9)];
  const turns = [0, 1, 2].map(() => {
    const turn = admitted(queues, [worker({ q: 1 })]).join("");
    for (const queue of queues) queue.admitted.clear();
    return turn;
  });
  expect(turns).toEqual(["1001", "0101", "0011"]);
});

test("a lone run's window is bounded, and a newcomer has all of it taken back but what workers have", async () => {
  const [first, second] = [queueOf("ana", "a", 2000), queueOf("ben", "b", 9)];
  const workers = [worker({ q: 4 }, { started: ["a0", "a1", "a2", "a3"] })];
  expect(admitted([first], [worker({ q: 4 })])).toEqual([268]);
  admitted([first, second], workers);
  await vi.waitFor(() => expect(first.admitted.size).toBe(4));
  expect([[...first.inRedis], second.admitted.size, first.jobs]).toEqual([["a0", "a1", "a2", "a3"], 2, 2000]);
});

test("no share exceeds its demand, and no worker is left unused while a run that it can serve wants more", () => {
  const claim = fc.record({
    user: fc.constantFrom("ana", "ben"),
    run: fc.constantFrom("a", "b", "c"),
    queue: fc.constant("q"),
    jobs: fc.nat(30),
  });
  const property = fc.property(fc.array(claim), fc.array(fc.integer({ min: 1, max: 8 })), (claims, slots) => {
    const shares = fairShares(
      claims,
      slots.map((count) => new Map([["q", count]])),
    );
    for (const [index, { jobs }] of claims.entries()) expect(shares[index]).toBeLessThanOrEqual(jobs);
    expect(sum(shares, Number)).toBeCloseTo(
      Math.min(
        sum(claims, ({ jobs }) => jobs),
        sum(slots, Number),
      ),
      3,
    );
  });
  fc.assert(property, { seed: 5 });
});

test.each([
  ["a lone run's backlog is prefetched", 20, { started: ["a0"] }, false, false, "take"],
  ["its last jobs are not", 6, { started: ["a0"] }, false, false, "keep"],
  ["they are returned once a worker is idle", 6, { started: ["a0"] }, true, false, "return"],
  ["and when runs compete", 20, { started: ["a0"] }, false, true, "return"],
  ["a job that fits nowhere waits in line at a worker", 1, {}, false, true, "take"],
])("%s", (_, jobs, holding, hasRoom, isContended, expected) => {
  vi.useFakeTimers();
  const [queue, fleet] = [queueOf("ana", "a", jobs), new Fleet([worker({ q: 4 }, holding, hasRoom)])];
  queue.admit(4, fleet);
  vi.advanceTimersByTime(2000);
  expect(queue.demand(fleet, isContended).prefetch).toBe(expected);
});

test("a run waits for a worker of its version and says so, and an older one has no say in refusing it", () => {
  const needs = { queue: "q", spec_version: 2 };
  const old = worker({}, { offers: { q: { missing: "cannot read" } } });
  const current = worker({ q: 4 }, { spec_version: 2, declined: { j: "no such image" } });
  expect(new Fleet([old]).whyBlocked(needs)).toContain("Every worker runs an older evalfarm");
  expect(new Fleet([old]).refusalOf(needs)).toBeNull();
  const both = new Fleet([old, current]);
  expect([both.whyBlocked(needs), both.refusalOf(needs), both.refusalOf(needs, "j")]).toEqual([
    null,
    null,
    "no such image",
  ]);
});
