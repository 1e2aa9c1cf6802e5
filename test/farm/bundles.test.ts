import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { range } from "../support/eval-folder.ts";
import { RESULT, farmOfSchedulers } from "../support/schedulers.ts";
import { until } from "../support/shared-farm.ts";

const BUNDLE = 32;
const JOBS = 2 * BUNDLE;

async function farmOfShortJobs(options = {}) {
  const farm = await farmOfSchedulers({ jobs: JOBS, areShort: true, ...options });
  const waiting = () => farm.redis.zcard(`bull:${farm.name}:prioritized`);
  await until(async () => expect(await waiting()).toBeGreaterThan(0));
  async function finishAll(count: number) {
    const items = [];
    for (const _ of range(count)) {
      const job = await farm.pull();
      items.push(job.job.key.item);
      await farm.finish(job, farm.first);
    }
    return items.toSorted((a, b) => a - b);
  }
  const jobKeys = async () =>
    (await farm.redis.keys("bull:*")).filter((key) => /:[bj][\da-f-]{24}/.test(key));
  return { ...farm, waiting, finishAll, jobKeys };
}

test("short jobs share BullMQ jobs, run once each, and leave none behind", async () => {
  const { waiting, finishAll, outcomes, jobKeys } = await farmOfShortJobs();
  expect(await waiting()).toBe(2);
  expect(await finishAll(JOBS)).toEqual(range(JOBS));
  expect(await Promise.all(outcomes)).toEqual(Array(JOBS).fill(RESULT));
  expect(await jobKeys()).toEqual([]);
});

test.each([{ upstreams: ["openai"] }, { user_upstream: "openai" }, { hosts: ["example.com"] }])(
  "jobs with %j share none, however short",
  async (sandbox) => {
    const { waiting } = await farmOfShortJobs({ sandbox });
    expect(await waiting()).toBe(JOBS);
  },
);

test("pulls side by side take one bundle", async () => {
  const { waiting, finishAll, consumer } = await farmOfShortJobs({ jobs: 3 * BUNDLE });
  await finishAll(BUNDLE);
  const pulled = await Promise.all(range(4).map(() => consumer.pull()));
  expect([pulled.map((job) => job?.job.key.item), await waiting()]).toEqual([
    range(4).map((n) => BUNDLE + n),
    1,
  ]);
});

test("the jobs behind a slow one go back to the queue, for other workers", async () => {
  const { waiting, pull, finish, first, finishAll, jobKeys } = await farmOfShortJobs();
  const slow = await pull();
  await until(async () => expect(await waiting()).toBe(1 + (BUNDLE - 1)));
  expect(await finishAll(JOBS - 1)).toEqual(range(JOBS).slice(1));
  expect([await finish(slow, first), await jobKeys()]).toEqual([true, []]);
});

test("a job that fails in a bundle has three tries in all, and the others one", async () => {
  const { pull, finish, first } = await farmOfShortJobs();
  const [tries, others] = [[] as boolean[], [] as number[]];
  while (tries.length < 3 || others.length < JOBS - 1) {
    const job = await pull();
    if (job.job.key.item === 0) tries.push(job.isLastTry);
    else others.push(job.job.key.item);
    await (job.job.key.item === 0 ? job.settle("fault") : finish(job, first));
  }
  expect([tries, others.toSorted((a, b) => a - b)]).toEqual([[false, false, true], range(JOBS).slice(1)]);
});

test("a bundle that has outlived two workers is split, so that only a job that kills them is given up", async () => {
  const { redis, name, waiting, consumer } = await farmOfShortJobs();
  const [id] = await redis.zrange(`bull:${name}:prioritized`, 0, "0");
  await redis.hset(`bull:${name}:${id}`, "stc", 2);
  expect([await consumer.pull(), await waiting()]).toEqual([null, 1 + BUNDLE]);
});

test("a new leader takes the old one's bundles out of the queue, so that no job runs twice", async () => {
  const { run, first, coordinator, lead, finishAll, jobKeys } = await farmOfShortJobs();
  const old = await jobKeys();
  first.releaseRun(run.id, "handed over");
  lead(await coordinator());
  await until(async () => expect((await jobKeys()).map((key) => old.includes(key))).toEqual([false, false]));
  expect([await finishAll(JOBS), await jobKeys()]).toEqual([range(JOBS), []]);
});

test("the jobs behind a slow one make way for a second run, and keep their own run's share busy", async () => {
  const { run, first, lead, waiting, pull } = await farmOfShortJobs();
  await pull();
  await until(async () => expect(await waiting()).toBe(1 + (BUNDLE - 1)));
  lead(first, JOBS, randomUUID(), "another user");
  await until(async () => expect(await waiting()).toBe(3));
  const runs = [await pull(), await pull(), await pull()].map(({ job }) => job.key.run);
  expect(runs.filter((id) => id === run.id)).toHaveLength(1);
});

test("a halt takes back whole bundles", async () => {
  const { run, first, outcomes, jobKeys } = await farmOfShortJobs();
  first.haltRun(run.id, new Error("spent"));
  expect([await Promise.all(outcomes), await jobKeys()]).toEqual([Array(JOBS).fill("Error: spent"), []]);
});

test("when Redis is emptied, its bundles' jobs are added again", async () => {
  const { redis, finishAll } = await farmOfShortJobs();
  await redis.flushall();
  expect(await finishAll(JOBS)).toEqual(range(JOBS));
});
