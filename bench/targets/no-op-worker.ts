// A real worker whose sandbox runs nothing and says "ok", so that what is left to measure is the farm itself.
// Its argument is its number of slots.
import { tmpdir } from "node:os";
import { upstreamsOf } from "@evalfarm/gateway";
import { operatorConfigSchema } from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";
import type { Sandbox } from "@evalfarm/sandbox";
import { Worker } from "@evalfarm/worker";
import { pino } from "pino";
import { climbResult } from "./no-op-climb.ts";

const SLOTS = Number(process.argv[2] ?? 512);

const unused = (): Promise<never> => Promise.reject(new Error("The benchmark only runs single commands"));
const sandbox: Sandbox = {
  driver: "bubblewrap",
  description: "no-op",
  capGaps: [],
  pinImage: () => Promise.resolve({ kind: "host", python: null, node: null }),
  ensureImage: () => Promise.resolve(),
  start: unused,
  withTaskEnvironment: unused,
  buildImage: unused,
  saveImage: unused,
  loadImage: unused,
  isUp: () => Promise.resolve(true),
  async run(request) {
    await request.startAfter;
    return {
      ending: "exited",
      exitCode: 0,
      stdout: Buffer.from("ok\n"),
      stderr: Buffer.alloc(0),
      startedAt: performance.now(),
      durationMs: 0,
      collected: { outputs: [], workspace: [] },
      ...(await climbResult(request)),
    };
  },
  reap: () => Promise.resolve(0),
  close: () => Promise.resolve(),
};

const { EVALFARM_URL = "", EVALFARM_TOKEN = "", EVALFARM_REDIS_URL = "" } = process.env;
const operator = operatorConfigSchema.parse({});
const worker = await Worker.start({
  farm: { address: EVALFARM_URL, token: EVALFARM_TOKEN },
  redis: EVALFARM_REDIS_URL,
  sandbox,
  policy: {
    defaultImage: null,
    images: [],
    hostImage: true,
    builds: false,
    root: false,
    mountRoots: [],
    runtimes: [],
    runtime: null,
    ceilings: operator.ceilings,
  },
  upstreams: upstreamsOf(operator, {}),
  capacity: { slots: SLOTS, memory: SLOTS * GIB, cpus: SLOTS, calls: 0 },
  maxJobs: SLOTS,
  cache: { folder: tmpdir(), bytes: 0 },
  isShared: true,
  logger: pino({ level: "warn" }),
});
await worker.join();
console.log("worker ready");
