import { randomUUID } from "node:crypto";
import {
  DEFAULT_CAPS,
  type Job,
  type JobResult,
  type JobRequirements,
  type DispatchedJob,
  type Heartbeat,
  jobIdOf,
} from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";
import fc from "fast-check";
import pino from "pino";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Metrics } from "../metrics.ts";
import { Scheduler } from "./scheduler.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const GRADED: JobResult = { kind: "grade", checks: {}, log: null };

const OBSERVERS = { metrics: new Metrics(), logger: pino({ level: "silent" }) };

function farm() {
  const stored = new Map<string, JobResult>();
  const sent = new Map<string, DispatchedJob[]>();
  const scheduler = new Scheduler({
    results: {
      find: (kind, key) => stored.get(jobIdOf({ kind, key })),
      accept: (deliveries) =>
        deliveries.map(
          (each) => !stored.has(jobIdOf(each)) && Boolean(stored.set(jobIdOf(each), each.result)),
        ),
    },
    jobQueue: {
      connected: true,
      discard: async () => {},
      send: async (id, jobs) => void sent.get(id)!.push(...jobs),
    },
    ...OBSERVERS,
  });
  const queueIds: string[] = [];
  const settle = () => vi.advanceTimersByTimeAsync(2);

  function submit(user: string, run: string, jobs: number, memory: number | null = null, more = {}) {
    scheduler.addRun(run, user);
    const requirements = {
      run,
      sandbox: { caps: DEFAULT_CAPS, reserve: { memory, cpus: null } },
      image: {},
      spec_version: 1,
      ...more,
    } as JobRequirements;
    const queue = scheduler.openQueue(requirements);
    queueIds.push(queue.id);
    const results = Array.from({ length: jobs }, (_, item) =>
      scheduler.execute({ kind: "run", key: { run, item } } as Job, queue),
    );
    return { results };
  }

  function worker(slots: number, offers: Partial<Heartbeat> = {}) {
    const id = randomUUID();
    const leased: DispatchedJob[] = [];
    sent.set(id, leased);
    const self = {
      leased,
      runs: () =>
        leased
          .map(({ job }) => job.key.run)
          .sort()
          .join(""),
      heartbeat(more: Partial<Heartbeat> = {}) {
        scheduler.dispatcher.onHeartbeat(id, {
          name: id,
          driver: "docker",
          spec_version: 2,
          state: "ready",
          capacity: { slots, memory: 4 * GIB, cpus: 4 },
          most_jobs: slots,
          ahead: 0,
          ...offers,
          holding: leased.map(({ id: ticket, job, reserve }) => ({ ticket, reserve, ...job })),
          returns: [],
          lacks: Object.fromEntries(queueIds.map((queue) => [queue, null])),
          ...more,
        });
        return settle();
      },
      async finish(index = 0, result = GRADED, times = {}) {
        const { id: executionId, job } = leased.splice(index, 1)[0]!;
        const execution = { id: executionId, duration_ms: 0, model_ms: 0, limiter_ms: 0, ...times };
        const [accepted] = await scheduler.accept([{ ...job, worker: id, execution, result }]);
        await settle();
        return accepted;
      },
      orders: () => scheduler.dispatcher.ordersFor(id, undefined),
      fail: () => self.heartbeat({ returns: [{ ticket: leased.shift()!.id, cause: "fault" }], holding: [] }),
    };
    return self;
  }
  return { submit, worker, stored, scheduler };
}

test.for([false, true])(
  "a run waits for a worker of its version, and says so (preparing: %s)",
  async (isPreparing) => {
    const { submit, worker, scheduler } = farm();
    submit("user", "o", 1);
    submit("user", "n", 2, null, { spec_version: 2, isPreparing });
    const old = worker(4, { spec_version: 1 });
    await old.heartbeat();
    expect([old.runs(), scheduler.whyBlocked("o")]).toEqual(["o", null]);
    expect(scheduler.whyBlocked("n")).toContain("Every worker runs an older evalfarm");
    const current = worker(4);
    await current.heartbeat();
    expect([old.runs(), current.runs(), scheduler.whyBlocked("n")]).toEqual(["o", "nn", null]);
  },
);

test("slots are shared between users first, and then between a user's runs", async () => {
  const { submit, worker } = farm();
  for (const run of "abc") submit("busy", run, 50);
  submit("modest", "z", 50);
  const only = worker(6);
  await only.heartbeat();
  for (let turn = 0; turn < 20; turn++) {
    expect(only.runs()).toBe("abczzz");
    await only.finish(turn % 6);
  }
});

test("with one slot, users take turns", async () => {
  const { submit, worker } = farm();
  submit("first", "a", 9);
  submit("second", "b", 9);
  const only = worker(1);
  await only.heartbeat();
  let order = "";
  for (let turn = 0; turn < 6; turn++) {
    order += only.runs();
    await only.finish();
  }
  expect(order).toBe("ababab");
});

test("small jobs do not keep a large one from ever fitting", async () => {
  const { submit, worker } = farm();
  submit("first", "a", 99);
  const only = worker(4);
  await only.heartbeat();
  submit("second", "z", 1, 4 * GIB);
  await only.heartbeat();
  for (let freed = 0; freed < 4; freed++) await only.finish();
  expect(only.runs()).toBe("z");
});

test("no worker is reserved for a large job whose run is already running one", async () => {
  const { submit, worker } = farm();
  submit("second", "z", 9, 4 * GIB);
  const workers = [worker(4), worker(4)];
  await workers[0]!.heartbeat();
  submit("first", "a", 99);
  for (const each of workers) await each.heartbeat();
  for (let turn = 0; turn < 8; turn++) await workers[1]!.finish();
  expect(workers.map((each) => each.runs())).toEqual(["z", "aaaa"]);
});

test("a lone run's backlog is prefetched, but not its last jobs", async () => {
  const { submit, worker } = farm();
  submit("user", "a", 12);
  const only = worker(4, { ahead: 2 });
  await only.heartbeat();
  const counts = [];
  while (only.leased.length > 0) {
    counts.push(only.leased.length);
    await only.finish();
  }
  expect(counts).toEqual([6, 6, 6, 5, 4, 4, 4, 4, 4, 3, 2, 1]);
});

test("a second run recalls the prefetched jobs, and gets the next free slot", async () => {
  const { submit, worker } = farm();
  submit("first", "a", 99);
  const only = worker(4, { ahead: 2 });
  await only.heartbeat();
  expect(await only.orders()).toMatchObject({ may_prepare: true });
  submit("second", "z", 9);
  expect(await only.orders()).toMatchObject({ may_prepare: false });
  await only.heartbeat({
    returns: only.leased.splice(4).map(({ id: ticket }) => ({ ticket, cause: "returned" })),
  });
  await only.finish();
  expect(only.runs()).toBe("aaaz");
});

test.each([
  ["wait on a model", { duration_ms: 1000, model_ms: 990 }, 16],
  ["wait on one half of the time", { duration_ms: 1000, model_ms: 500 }, 8],
  ["wait on the limiter", { duration_ms: 1000, limiter_ms: 990 }, 4],
  ["compute", { duration_ms: 1000 }, 4],
])(
  "of jobs that %s, a worker with 4 slots and room for 16 runs as many as fit",
  async (_, times, expected) => {
    const { submit, worker } = farm();
    submit("user", "a", 999);
    const only = worker(4, { most_jobs: 16 });
    await only.heartbeat();
    for (let turn = 0; turn < 40; turn++) await only.finish(0, GRADED, times);
    expect(only.leased).toHaveLength(expected);
    for (let turn = 0; turn < 60; turn++) await only.finish(0, GRADED, { duration_ms: 1000 });
    expect(only.leased).toHaveLength(4);
  },
);

test("a worker that jobs never reach is quarantined, and the jobs lose no tries", async () => {
  const { submit, worker } = farm();
  const { results } = submit("user", "a", 2);
  const [unreachable, busy] = [worker(1), worker(1)];
  let sent = 0;
  for (let second = 0; second < 600; second++) {
    sent += unreachable.leased.splice(0).length;
    for (const each of [unreachable, busy]) await each.heartbeat();
    vi.advanceTimersByTime(1000);
  }
  expect(sent).toBeLessThan(12);
  unreachable.leased.splice(0);
  await unreachable.heartbeat({ state: "gone" });
  for (const _ of results) await busy.finish();
  expect(await Promise.all(results)).toEqual([GRADED, GRADED]);
});

test("a job that failed goes to another worker after a backoff, and its third try is its last", async () => {
  const { submit, worker } = farm();
  submit("user", "a", 1);
  const workers = [worker(1), worker(1)];
  for (const each of workers) await each.heartbeat();
  const tries = [];
  for (const turn of [0, 1, 0]) {
    tries.push(workers[turn]!.leased.map(({ isLast }) => isLast));
    await workers[turn]!.fail();
    expect(workers.flatMap(({ leased }) => leased)).toEqual([]);
    vi.advanceTimersByTime(1000);
  }
  expect(tries).toEqual([[false], [false], [true]]);
});

test("a failure from a lost worker does not override the try that replaced it", async () => {
  const { submit, worker } = farm();
  const [result] = submit("user", "a", 1).results;
  const [paused, other] = [worker(1), worker(1)];
  await paused.heartbeat();
  vi.advanceTimersByTime(17_000);
  await other.heartbeat();
  expect(await paused.finish(0, { kind: "run", failure: { status: "timed_out" } } as JobResult)).toBe(false);
  expect([await other.finish(), await result]).toEqual([true, GRADED]);
});

test("despite lost jobs and heartbeats, each job gets one result, and no worker is given more than it has room for", async () => {
  const step = fc.tuple(
    fc.constantFrom("finish", "finish", "heartbeat", "drop", "wait", "silence"),
    fc.nat(2),
  );
  const property = fc.asyncProperty(fc.array(step, { maxLength: 30 }), async (steps) => {
    vi.clearAllTimers();
    const { submit, worker, stored } = farm();
    const results = [...submit("a", "a", 6).results, ...submit("b", "b", 6, 3 * GIB).results];
    const workers = [worker(1), worker(2), worker(4)];
    let accepted = 0;
    for (const [action, which] of steps) {
      const chosen = workers[which]!;
      if (action === "finish" && chosen.leased.length > 0) accepted += Number(await chosen.finish());
      if (action === "heartbeat") await chosen.heartbeat();
      if (action === "drop") chosen.leased.pop();
      if (action === "wait" || action === "silence") {
        vi.advanceTimersByTime(action === "wait" ? 6000 : 17_000);
      }
      for (const { leased } of workers) {
        expect(leased.reduce((sum, { reserve }) => sum + reserve.memory, 0)).toBeLessThanOrEqual(4 * GIB);
      }
    }
    for (let round = 0; round < 3; round++) {
      vi.advanceTimersByTime(6000);
      for (const each of workers) {
        await each.heartbeat();
        while (each.leased.length > 0) accepted += Number(await each.finish());
      }
    }
    expect([accepted, stored.size]).toEqual([12, 12]);
    await Promise.all(results);
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
});
