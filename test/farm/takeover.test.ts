import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { range } from "../support/eval-folder.ts";
import { RESULT, farmOfSchedulers } from "../support/schedulers.ts";
import { until } from "../support/shared-farm.ts";

test("after a takeover, a job that was stored, running or waiting runs once, wherever its result is delivered", async () => {
  const { run, redis, name, first, coordinator, lead, consumer, pull, finish } = await farmOfSchedulers();
  const [done, running] = [await pull(), await pull()];
  await finish(done, first);
  first.releaseRun(run.id, "handed over");
  const { outcomes } = lead(await coordinator());
  // A job that ended before the new leader added it would be delivered twice, as it may be.
  const events = () => redis.xrange(`bull:${name}:events`, "-", "+");
  await until(async () => expect((await events()).flat(2)).toContain("duplicated"));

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

/** For each job that waits in the queue, whether it is this run's. Sorted. */
async function waitingAreOf(run: string, redis, queue: string) {
  const ids = await redis.zrange(`bull:${queue}:prioritized`, 0, "-1");
  const stored = await Promise.all(ids.map((id) => redis.hget(`bull:${queue}:${id}`, "data")));
  return stored
    .flatMap((data) => JSON.parse(data).map(({ job }) => job.key.run === run))
    .toSorted((a, b) => a - b);
}

test("a run at another coordinator gets half of the slots, at once, from one that had filled the queue", async () => {
  const { run, redis, name, coordinator, lead } = await farmOfSchedulers({ jobs: 100, areShort: true });
  const waitingRuns = () => waitingAreOf(run.id, redis, name);
  await until(async () => expect(await waitingRuns()).toHaveLength(100));
  lead(await coordinator(), 100, randomUUID(), "another user");
  await until(async () => expect(await waitingRuns()).toEqual([false, false, true, true]));
});

test("a coordinator whose lease is stale adds no jobs and claims no share, until it has renewed it", async () => {
  const { run, redis, name, coordinator, lead } = await farmOfSchedulers({ jobs: 20 });
  const membership = { isStale: true };
  const second = await coordinator(membership);
  await until(() => expect(second.farmLoad.activeRuns).toBe(1));
  lead(second, 20, randomUUID(), "another user");
  // Past the start-up, in which a coordinator admits nothing anyway.
  await sleep(4500);
  expect(await waitingAreOf(run.id, redis, name)).toEqual([true, true, true, true]);

  membership.isStale = false;
  await until(async () =>
    expect(await waitingAreOf(run.id, redis, name)).toEqual([false, false, true, true]),
  );
});
