import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { Metrics } from "../../apps/coordinator/src/metrics.ts";
import { Scheduler } from "../../apps/coordinator/src/scheduling/scheduler.ts";
import { jobIdOf } from "../../packages/protocol/src/index.ts";
import { Consumer, Presence, type PulledJob, connectRedis } from "../../packages/queue/src/index.ts";
import { evalFolder, range } from "./eval-folder.ts";
import { startRedis, until } from "./shared-farm.ts";

const logger = pino({ level: "silent" });
export const RESULT = { kind: "run", failure: null };

/** Real schedulers and a real Redis, with a worker that pulls and answers when the test says so. */
export async function farmOfSchedulers({ jobs = 3, areShort = false, sandbox = {} } = {}) {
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
  async function coordinator(membership = { isStale: false }) {
    const services = {
      results,
      runs: { find: async () => run },
      membership,
      secret: "s",
      metrics: new Metrics(),
      logger,
    };
    const scheduler = new Scheduler({ ...services, redis: await connectRedis(address, logger) } as never);
    onTestFinished(() => scheduler.close());
    await scheduler.start();
    return scheduler;
  }
  function lead(scheduler: Scheduler, count = jobs, id = run.id, user = "user") {
    scheduler.addRun(id, user, run.spec as never);
    const queue = scheduler.openQueue(id, { sandbox: {}, spec_version: 1 } as never);
    if (areShort) for (const _ of range(100)) queue.sizer.record(0);
    const key = { run: id, measurement: "", version: "", variant: "", repeat: 1 };
    const outcomes = range(count).map((item) =>
      scheduler
        .execute(
          { kind: "run", key: { ...key, item }, sandbox: { upstreams: [], ...sandbox } } as never,
          queue,
        )
        .catch(String),
    );
    return { name: queue.queue, outcomes };
  }

  const first = await coordinator();
  const { name, outcomes } = lead(first);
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
  return { run, redis, name, first, outcomes, coordinator, lead, consumer, pull, finish };
}
