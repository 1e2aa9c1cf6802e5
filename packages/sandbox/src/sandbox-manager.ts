import type { DriverName } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { periodically } from "./async.ts";
import type { Driver } from "./driver.ts";
import { runEnvironment } from "./launcher/environment.ts";
import { runOneCommand } from "./launcher/session.ts";
import type { ImageBuilder, Sandbox } from "./sandbox-interface.ts";

const REAP_INTERVAL_MS = 10_000;

/** Adds what all drivers share: the launcher protocol, a background reaper, and a `close` that aborts running calls. */
export function createManager(name: DriverName, driver: Driver, logger: Logger): Sandbox {
  const calls = new Map<AbortController, Promise<unknown>>();
  let closed: Promise<void> | undefined;
  const reaper = periodically(
    REAP_INTERVAL_MS,
    async () => {
      const sandboxes = await driver.reap();
      if (sandboxes > 0) logger.info({ sandboxes }, "removed sandboxes whose owner is gone");
    },
    (err) => logger.warn({ err }, "could not look for orphaned sandboxes"),
  );
  reaper.runNow();

  /** Forwards the abort by hand: on Node 20, `AbortSignal.any` leaks a little for each call on a long-lived signal. */
  async function track<T>(work: (signal: AbortSignal) => Promise<T>, signal?: AbortSignal): Promise<T> {
    if (closed) throw new Error("The sandbox driver is closed");
    signal?.throwIfAborted();
    const call = new AbortController();
    const forward = (): void => call.abort(signal?.reason);
    signal?.addEventListener("abort", forward);
    try {
      const done = work(call.signal);
      calls.set(call, done);
      return await done;
    } catch (error) {
      throw call.signal.aborted ? call.signal.reason : error;
    } finally {
      signal?.removeEventListener("abort", forward);
      calls.delete(call);
    }
  }

  function builder(): ImageBuilder {
    if (driver.builder) return driver.builder;
    throw new UserError(`The ${name} driver cannot build images.`);
  }

  async function close(): Promise<void> {
    for (const call of calls.keys()) call.abort(new Error("The sandbox driver was closed"));
    await Promise.allSettled([...calls.values(), reaper.stop()]);
    await driver.close();
  }

  return {
    driver: name,
    description: driver.description,
    capGaps: driver.capGaps,
    machine: driver.machine,
    imageStore: driver.imageStore,
    pinImage: (image, runtime = null) => track((signal) => driver.pinImage(image, signal, runtime)),
    ensureImage: (pin) => track((signal) => driver.ensureImage(pin, signal).then(() => {})),
    buildImage: (image, context, build, outer) =>
      track((signal) => builder().buildImage(image, context, build, signal), outer),
    saveImage: (image) => track(() => builder().saveImage(image)),
    loadImage: (archive) => track(() => builder().loadImage(archive)),
    isUp: () => driver.isUp(),
    whyDown: driver.whyDown,
    start: (spec, outer) =>
      new Promise((resolve, reject) => {
        track((signal) => runEnvironment(driver.launch, spec, signal, resolve), outer).catch(reject);
      }),
    run: (request, outer) => track((signal) => runOneCommand(driver.launch, request, signal), outer),
    withTaskEnvironment: (spec, outer, work) =>
      track((signal) => {
        if (driver.withTaskEnvironment) return driver.withTaskEnvironment(spec, signal, work);
        throw new UserError(`The ${name} driver cannot run agent tasks.`);
      }, outer),
    reap: () => track(() => driver.reap()),
    close: () => (closed ??= close()),
  };
}
