import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { Metrics } from "../../apps/coordinator/src/metrics.ts";
import { Scheduler } from "../../apps/coordinator/src/scheduling/scheduler.ts";
import { jobIdOf } from "../../packages/protocol/src/index.ts";
import { Consumer, Presence, type PulledJob, connectRedis } from "../../packages/queue/src/index.ts";
import { evalFolder, range } from "../support/eval-folder.ts";
import { startRedis, until } from "../support/shared-farm.ts";

const logger = pino({ level: "silent" });
const RESULT = { kind: "run", failure: null };

/** Real schedulers and a real Redis, with a worker that pulls and answers when the test says so. */
async function farmOfSchedulers() {
  const address = evalFolder().path("redis.sock");
  await startRedis(address);
  const redis = await until(() => connectRedis(address, logger));
  const run = { id: randomUUID(), spec: { repeats: 1 }, state: { status: "running" } };
  const stored = new Map();
  const results = {
    find: async (kind, key) => stored.get(jobIdOf({ kind, key })),
    accept: async (all) =>
      all.map((each) => !stored.has(jobIdOf(each)) && !!stored.set(jobIdOf(each), each.result)),
  };
  async function coordinator() {
    const services = {
      results,
      runs: { find: async () => run },
      secret: "s",
      metrics: new Metrics(),
      logger,
    };
    const scheduler = new Scheduler({ ...services, redis: await connectRedis(address, logger) } as never);
    onTestFinished(() => scheduler.close());
    await scheduler.start();
    return scheduler;
  }
  function lead(scheduler: Scheduler, jobs: number) {
    scheduler.addRun(run.id, "user", run.spec as never);
    const queue = scheduler.openQueue(run.id, { sandbox: {}, spec_version: 1 } as never);
    const key = { run: run.id, measurement: "", version: "", variant: "", repeat: 1 };
    const outcomes = range(jobs).map((item) =>
      scheduler.execute({ kind: "run", key: { ...key, item } } as never, queue).catch(String),
    );
    return { name: queue.queue, outcomes };
  }

  const first = await coordinator();
  const { name, outcomes } = lead(first, 3);
  const held = new Set<PulledJob>();
  const heartbeat = () => ({
    name: "w",
    driver: null,
    spec_version: 1,
    state: "ready",
    slots: 4,
    prefetched: [],
    declined: {},
    killed: [],
    offers: {
      [name]: {
        missing: null,
        capacity: 4,
        has_room: true,
      },
    },
    started: [...held].map(({ id }) => id),
  });
  const presence = new Presence(
    redis,
    { id: "w", role: "worker", heartbeat, onChange() {} } as never,
    logger,
  );
  const consumer = new Consumer(redis, name, logger);
  onTestFinished(async () => {
    await Promise.all([presence.leave(), consumer.close(true)]);
    redis.disconnect();
  });
  await presence.join(first.farm);
  async function pull() {
    const job = await until(async () => (await consumer.pull()) ?? Promise.reject(new Error("no job")));
    held.add(job);
    presence.publish();
    return job;
  }
  async function finish(job: PulledJob, scheduler: Scheduler) {
    const delivery = { ...job.job, ticket: job.ticket, execution: { duration_ms: 0 }, result: RESULT };
    const [accepted] = await scheduler.accept([delivery as never]);
    held.delete(job);
    await job.settle("done");
    return accepted;
  }
  return { run, redis, first, outcomes, coordinator, lead, consumer, pull, finish };
}

test("after a takeover, a job that was stored, running or waiting runs once, wherever its result is delivered", async () => {
  const { run, first, coordinator, lead, consumer, pull, finish } = await farmOfSchedulers();
  const [done, running] = [await pull(), await pull()];
  await finish(done, first);
  first.releaseRun(run.id, "handed over");
  const { outcomes } = lead(await coordinator(), 3);

  const waiting = await pull();
  expect([await finish(running, first), await finish(waiting, first)]).toEqual([true, true]);
  expect(await Promise.all(outcomes)).toEqual([RESULT, RESULT, RESULT]);
  expect([[done, running, waiting].map(({ job }) => job.key.item), await consumer.pull()]).toEqual([
    [0, 1, 2],
    null,
  ]);
});

test("when Redis is emptied, the waiting jobs are added again, and the running one is not", async () => {
  const { redis, first, outcomes, consumer, pull, finish } = await farmOfSchedulers();
  const running = await pull();
  await redis.flushall();
  const again = [await pull(), await pull()];
  expect([again.map(({ job }) => job.key.item), await consumer.pull()]).toEqual([[1, 2], null]);
  for (const job of [running, ...again]) await finish(job, first);
  expect(await Promise.all(outcomes)).toEqual([RESULT, RESULT, RESULT]);
});

test("a halt takes back the waiting jobs and lets the running one finish", async () => {
  const { run, first, outcomes, consumer, pull, finish } = await farmOfSchedulers();
  const running = await pull();
  first.haltRun(run.id, new Error("spent"));
  expect([await Promise.all(outcomes.slice(1)), await consumer.pull()]).toEqual([
    ["Error: spent", "Error: spent"],
    null,
  ]);
  expect([await finish(running, first), await outcomes[0]]).toEqual([true, RESULT]);
});

test("a result from before a stop is accepted, unless a resume has changed the spec", async () => {
  const { run, first, coordinator, lead, consumer, pull, finish } = await farmOfSchedulers();
  const [early, stale] = [await pull(), await pull()];
  first.removeRun(run.id, "cancelled");
  await first.waitUntilKilled(run.id);
  expect([await consumer.pull(), await finish(early, first)]).toEqual([null, true]);

  run.spec = { repeats: 2 };
  const next = await coordinator();
  const { outcomes } = lead(next, 2);
  expect([await finish(stale, first), await finish(stale, next)]).toEqual([false, false]);
  expect([await finish(await pull(), next), await Promise.all(outcomes)]).toEqual([true, [RESULT, RESULT]]);
});

test("a job that fails is tried again after a backoff, and its third try is its last", async () => {
  const { first, pull, finish } = await farmOfSchedulers();
  for (const _ of range(2)) await finish(await pull(), first);
  const tries = [];
  for (const outcome of ["returned", "fault", "postponed", "fault", "done"] as const) {
    const job = await pull();
    tries.push(job.isLastTry);
    await job.settle(outcome);
  }
  expect(tries).toEqual([false, false, false, false, true]);
});
