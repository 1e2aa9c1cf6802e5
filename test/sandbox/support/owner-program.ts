// Uses the sandbox package on a test's behalf, as a process with its own user, environment and lifetime.
import type { DriverChoice, ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import {
  type Environment,
  type HostImageUse,
  NoRoomError,
  openSandbox,
  type Sandbox,
  type Service,
  type ServiceOptions,
  startService,
} from "@evalfarm/sandbox";
import pino from "pino";
import { contentOf, type Files, type TestRequest, requestOf } from "./job.ts";

const logger = pino({ level: "error" }, process.stderr);
let sandbox: Sandbox;
let service: Service;
let pin: ImagePin;
let loads = 0;
let runs = new AbortController();

const environments: Environment[] = [];

const calls = {
  async open(choice: DriverChoice, hostImageUse?: HostImageUse) {
    const opened = await openSandbox(choice, { logger, hostImageUse });
    sandbox = opened.sandbox;
    const { driver, description, capGaps, machine } = sandbox;
    return { driver, description, capGaps, machine, passedOver: opened.passedOver };
  },
  pin: async (name: string, runtime?: string) => (pin = await sandbox.pinImage(name, runtime)),
  ensure: (image: ImagePin) => sandbox.ensureImage(image),
  run: (job: TestRequest, isAbortable = false) =>
    sandbox.run(
      requestOf(job, pin, () => (loads += 1)),
      isAbortable ? runs.signal : undefined,
    ),
  async start(spec: Partial<TestRequest>, isAbortable = false) {
    const request = requestOf({ command: [], ...spec }, pin, () => {});
    return environments.push(await sandbox.start(request, isAbortable ? runs.signal : undefined)) - 1;
  },
  exec: (id: number, job: TestRequest) => environments[id]!.exec(requestOf(job, pin, () => {})),
  copyIn: (id: number, folder: string, files: Files) => environments[id]!.copyIn(folder, contentOf(files)),
  copyOut: (id: number, folder: string, maxBytes: number) => environments[id]!.copyOut(folder, maxBytes),
  stop: (id: number) => environments[id]!.stop(),
  abort(reason: string) {
    runs.abort(new Error(reason));
    runs = new AbortController();
  },
  reap: () => sandbox.reap(),
  isUp: () => sandbox.isUp(),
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
// Shortens the intervals of the reaper and the lease renewal, for tests that wait for them.
if (process.env.FAST_INTERVALS) {
  const original = setInterval;
  Object.assign(globalThis, {
    setInterval: (work: () => void, ms: number) => original(work, Math.min(ms, 1000)),
  });
}
// Shortens the timeouts of this many milliseconds.
if (process.env.FAST_TIMEOUTS) {
  const original = setTimeout;
  Object.assign(globalThis, {
    setTimeout: (work: () => void, ms: number) =>
      original(work, ms === Number(process.env.FAST_TIMEOUTS) ? 3000 : ms),
  });
}
// Like the CLI, this outlives Ctrl-C.
process.on("SIGINT", () => {});
process.on("message", ({ id, name, args }: { id: number; name: keyof Calls; args: unknown[] }) => {
  new Promise((resolve) => resolve(Reflect.apply(calls[name], null, args))).then(
    (value) => process.send!({ id, value }),
    (error: Error) =>
      process.send!({
        id,
        error: {
          message: error.message,
          isUserError: error instanceof UserError,
          isNoRoom: error instanceof NoRoomError,
        },
      }),
  );
});
