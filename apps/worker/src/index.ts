export { startMonitor } from "./monitor.ts";
export type { Policy } from "./policy.ts";
export type { Resources } from "./resource-pool.ts";
export { Worker } from "./worker.ts";
