// Uses the sandbox package on a test's behalf, as a process with its own user, environment and lifetime.
import type { DriverChoice, ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import {
  openSandbox,
  type Sandbox,
  type Service,
  type ServiceOptions,
  startService,
} from "@evalfarm/sandbox";
import pino from "pino";
import { type Job, requestOf } from "./job.ts";

const logger = pino({ level: "error" }, process.stderr);
let sandbox: Sandbox;
let service: Service;
let pin: ImagePin;
let loads = 0;
let runs = new AbortController();

const calls = {
  async open(choice: DriverChoice) {
    const opened = await openSandbox(choice, { logger });
    sandbox = opened.sandbox;
    const { driver, description, capGaps } = sandbox;
    return { driver, description, capGaps, passedOver: opened.passedOver };
  },
  pin: async (name: string) => (pin = await sandbox.pinImage(name)),
  run: (job: Job, isAbortable = false) =>
    sandbox.run(
      requestOf(job, pin, () => (loads += 1)),
      isAbortable ? runs.signal : undefined,
    ),
  abort(reason: string) {
    runs.abort(new Error(reason));
    runs = new AbortController();
  },
  reap: () => sandbox.reap(),
  usage: () => ({ loads, peakBytes: process.resourceUsage().maxRSS * 1024 }),
  async startService(options: Omit<ServiceOptions, "logger">) {
    service = await startService({ ...options, logger });
  },
  async close() {
    await Promise.all([sandbox?.close(), service?.stop()]);
  },
};
export type Calls = typeof calls;

// The strictest umask shows whether snapshots are readable whatever it is.
process.umask(0o077);
// Like the CLI, this outlives Ctrl-C.
process.on("SIGINT", () => {});
process.on("message", ({ id, name, args }: { id: number; name: keyof Calls; args: unknown[] }) => {
  new Promise((resolve) => resolve(Reflect.apply(calls[name], null, args))).then(
    (value) => process.send!({ id, value }),
    (error: Error) =>
      process.send!({ id, error: { message: error.message, isUserError: error instanceof UserError } }),
  );
});
