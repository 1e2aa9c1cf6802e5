export type { Redis } from "ioredis";
export { connectRedis, disconnectAfter } from "./connection.ts";
export { Consumer, type JobOutcome, LOCK_MS, MAX_LOSSES, type PulledJob } from "./consumer.ts";
export { JobQueue, type NewJob } from "./job-queue.ts";
export { Presence } from "./presence.ts";
export { type PrivateRedis, TRANSIENT_REDIS_ARGUMENTS, startPrivateRedis } from "./private-redis.ts";
