import { randomUUID } from "node:crypto";
import {
  DEFAULT_CAPS,
  type Job,
  type JobResult,
  type Needs,
  type Ticket,
  type WorkerReport,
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

function farm() {
  const stored = new Map<string, JobResult>();
  const sent = new Map<string, Ticket[]>();
  const scheduler = new Scheduler({
    results: {
      find: (kind, key) => stored.get(jobIdOf({ kind, key })),
      accept: (deliveries) =>
        deliveries.map(
          (each) => !stored.has(jobIdOf(each)) && Boolean(stored.set(jobIdOf(each), each.result)),
        ),
    },
    queue: {
      connected: true,
      discard: async () => {},
      send: async (id, tickets) => void sent.get(id)!.push(...tickets),
    },
    metrics: new Metrics(),
    logger: pino({ level: "silent" }),
  });
  const lanes: string[] = [];
  const settle = () => vi.advanceTimersByTimeAsync(2);

  function submit(user: string, run: string, jobs: number, memory: number | null = null) {
    scheduler.enrol(run, user);
    const needs = { sandbox: { caps: DEFAULT_CAPS, reserve: { memory, cpus: null } }, image: {} } as Needs;
    const lane = scheduler.openLane(run, needs);
    lanes.push(lane.id);
    const results = Array.from({ length: jobs }, (_, item) =>
      scheduler.execute({ kind: "run", key: { run, item } } as Job, lane),
    );
    return { results };
  }

  function worker(slots: number, offers: Partial<WorkerReport> = {}) {
    const id = randomUUID();
    const held: Ticket[] = [];
    sent.set(id, held);
    const self = {
      held,
      runs: () =>
        held
          .map(({ job }) => job.key.run)
          .sort()
          .join(""),
      report(more: Partial<WorkerReport> = {}) {
        scheduler.dispatcher.hear(id, {
          name: id,
          driver: "docker",
          state: "ready",
          capacity: { slots, memory: 4 * GIB, cpus: 4 },
          most_jobs: slots,
          ahead: 0,
          ...offers,
          holding: held.map(({ id: ticket, job, reserve }) => ({ ticket, reserve, ...job })),
          returns: [],
          lacks: Object.fromEntries(lanes.map((lane) => [lane, null])),
          ...more,
        });
        return settle();
      },
      async finish(index = 0, result = GRADED, times = {}) {
        const { id: ticket, job } = held.splice(index, 1)[0]!;
        const execution = { id: ticket, duration_ms: 0, model_ms: 0, limiter_ms: 0, ...times };
        const [accepted] = scheduler.accept([{ ...job, worker: id, execution, result }]);
        await settle();
        return accepted;
      },
      orders: () => scheduler.dispatcher.ordersFor(id, undefined),
      fail: () => self.report({ returns: [{ ticket: held.shift()!.id, cause: "fault" }], holding: [] }),
    };
    return self;
  }
  return { submit, worker, stored };
}

test("slots are shared between users first, and then between a user's runs", async () => {
  const { submit, worker } = farm();
  for (const run of "abc") submit("busy", run, 50);
  submit("modest", "z", 50);
  const only = worker(6);
  await only.report();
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
  await only.report();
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
  await only.report();
  submit("second", "z", 1, 4 * GIB);
  await only.report();
  for (let freed = 0; freed < 4; freed++) await only.finish();
  expect(only.runs()).toBe("z");
});

test("room is not held for a large job whose run already has some", async () => {
  const { submit, worker } = farm();
  submit("second", "z", 9, 4 * GIB);
  const workers = [worker(4), worker(4)];
  await workers[0]!.report();
  submit("first", "a", 99);
  for (const each of workers) await each.report();
  for (let turn = 0; turn < 8; turn++) await workers[1]!.finish();
  expect(workers.map((each) => each.runs())).toEqual(["z", "aaaa"]);
});

test("a run that is alone is given jobs ahead from its backlog, and not its last ones", async () => {
  const { submit, worker } = farm();
  submit("user", "a", 12);
  const only = worker(4, { ahead: 2 });
  await only.report();
  const held = [];
  while (only.held.length > 0) {
    held.push(only.held.length);
    await only.finish();
  }
  expect(held).toEqual([6, 6, 6, 5, 4, 4, 4, 4, 4, 3, 2, 1]);
});

test("a second run has the jobs that were sent ahead called back, and gets the next free slot", async () => {
  const { submit, worker } = farm();
  submit("first", "a", 99);
  const only = worker(4, { ahead: 2 });
  await only.report();
  expect(await only.orders()).toMatchObject({ may_prepare: true });
  submit("second", "z", 9);
  expect(await only.orders()).toMatchObject({ may_prepare: false });
  await only.report({ returns: only.held.splice(4).map(({ id }) => ({ ticket: id, cause: "returned" })) });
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
    await only.report();
    for (let turn = 0; turn < 40; turn++) await only.finish(0, GRADED, times);
    expect(only.held).toHaveLength(expected);
    for (let turn = 0; turn < 60; turn++) await only.finish(0, GRADED, { duration_ms: 1000 });
    expect(only.held).toHaveLength(4);
  },
);

test("a worker that jobs never reach is set aside, and costs them nothing", async () => {
  const { submit, worker } = farm();
  const { results } = submit("user", "a", 2);
  const [deaf, busy] = [worker(1), worker(1)];
  let sent = 0;
  for (let second = 0; second < 600; second++) {
    sent += deaf.held.splice(0).length;
    for (const each of [deaf, busy]) await each.report();
    await vi.advanceTimersByTimeAsync(1000);
  }
  expect(sent).toBeLessThan(12);
  deaf.held.splice(0);
  await deaf.report({ state: "gone" });
  for (const _ of results) await busy.finish();
  expect(await Promise.all(results)).toEqual([GRADED, GRADED]);
});

test("a job that failed goes to another worker after a pause, and its third try is its last", async () => {
  const { submit, worker } = farm();
  submit("user", "a", 1);
  const workers = [worker(1), worker(1)];
  for (const each of workers) await each.report();
  const tries = [];
  for (const turn of [0, 1, 0]) {
    tries.push(workers[turn]!.held.map(({ isLast }) => isLast));
    await workers[turn]!.fail();
    expect(workers.flatMap(({ held }) => held)).toEqual([]);
    await vi.advanceTimersByTimeAsync(1000);
  }
  expect(tries).toEqual([[false], [false], [true]]);
});

test("a failure from a worker that was given up does not beat the try that replaced it", async () => {
  const { submit, worker } = farm();
  const [result] = submit("user", "a", 1).results;
  const [paused, other] = [worker(1), worker(1)];
  await paused.report();
  await vi.advanceTimersByTimeAsync(17_000);
  await other.report();
  expect(await paused.finish(0, { kind: "run", failure: { status: "timed_out" } } as JobResult)).toBe(false);
  expect([await other.finish(), await result]).toEqual([true, GRADED]);
});

test("whatever is lost on the way, each job gets one result, and no worker is given more than it has room for", async () => {
  const step = fc.tuple(fc.constantFrom("finish", "finish", "report", "drop", "wait", "silence"), fc.nat(2));
  const property = fc.asyncProperty(fc.array(step, { maxLength: 30 }), async (steps) => {
    vi.clearAllTimers();
    const { submit, worker, stored } = farm();
    const results = [...submit("a", "a", 6).results, ...submit("b", "b", 6, 3 * GIB).results];
    const workers = [worker(1), worker(2), worker(4)];
    let accepted = 0;
    for (const [action, which] of steps) {
      const chosen = workers[which]!;
      if (action === "finish" && chosen.held.length > 0) accepted += Number(await chosen.finish());
      if (action === "report") await chosen.report();
      if (action === "drop") chosen.held.pop();
      if (action === "wait" || action === "silence") {
        await vi.advanceTimersByTimeAsync(action === "wait" ? 6000 : 17_000);
      }
      for (const { held } of workers) {
        expect(held.reduce((sum, { reserve }) => sum + reserve.memory, 0)).toBeLessThanOrEqual(4 * GIB);
      }
    }
    for (let round = 0; round < 3; round++) {
      await vi.advanceTimersByTimeAsync(6000);
      for (const each of workers) {
        await each.report();
        while (each.held.length > 0) accepted += Number(await each.finish());
      }
    }
    expect([accepted, stored.size]).toEqual([12, 12]);
    await Promise.all(results);
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
});
