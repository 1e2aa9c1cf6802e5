// A BullMQ worker whose jobs do nothing. Its argument is its concurrency.
import { Worker } from "bullmq";

const connection = { path: process.env.EVALFARM_REDIS_URL ?? "" };
const worker = new Worker("bare", () => Promise.resolve(), {
  connection,
  concurrency: Number(process.argv[2]),
});
await worker.waitUntilReady();
console.log("worker ready");
