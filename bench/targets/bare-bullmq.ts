import { setTimeout as sleep } from "node:timers/promises";
import { Queue } from "bullmq";
import { secondsOf } from "./figure.ts";
import { onFarm } from "./farm.ts";

const BULK = 1000;

/** Jobs a second through BullMQ alone, with this many worker processes of this concurrency. */
export function bareBullMqRate(jobs: number, workers: number, concurrency: number): Promise<number> {
  const worker = ["bash", "scripts/run-ts.sh", "bench/targets/bare-worker.ts", String(concurrency)];
  return onFarm(
    Array.from({ length: workers }, () => worker),
    async ({ redis: path }) => {
      const queue = new Queue("bare", {
        connection: { path },
        defaultJobOptions: { removeOnComplete: true },
      });
      const bulk = Array.from({ length: BULK }, () => ({ name: "no-op", data: {} }));
      const seconds = await secondsOf(async () => {
        for (let added = 0; added < jobs; added += BULK) await queue.addBulk(bulk);
        while ((await queue.getJobCountByTypes("waiting", "active")) > 0) await sleep(10);
      });
      await queue.close();
      return jobs / seconds;
    },
  );
}
