import type { Readable } from "node:stream";
import type { DriverName, ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import type { Driver } from "./driver.ts";
import { Periodic } from "./periodic.ts";
import type { CapGap, Sandbox, SandboxRequest, SandboxResult, Snapshot } from "./sandbox.ts";

const REAP_EVERY_MS = 10_000;

/** The life cycle that both drivers share: a background reaper, and a `close` that first ends every call. */
export class ManagedSandbox implements Sandbox {
  readonly driver: DriverName;
  readonly description: string;
  readonly capGaps: readonly CapGap[];
  readonly #driver: Driver;
  readonly #reaper: Periodic;
  readonly #calls = new Map<AbortController, Promise<unknown>>();
  #closed: Promise<void> | undefined;

  constructor(driver: Driver, logger: Logger) {
    this.driver = driver.name;
    this.description = driver.description;
    this.capGaps = driver.capGaps;
    this.#driver = driver;
    this.#reaper = new Periodic(
      REAP_EVERY_MS,
      async () => {
        const sandboxes = await driver.reap();
        if (sandboxes > 0) logger.info({ sandboxes }, "removed sandboxes whose owner is gone");
      },
      (err) => logger.warn({ err }, "could not look for orphaned sandboxes"),
    );
    this.#reaper.runNow();
  }

  pinImage(name: string): Promise<ImagePin> {
    return this.#call((signal) => this.#driver.pinImage(name, signal));
  }

  async provideImage(pin: ImagePin): Promise<void> {
    await this.#call((signal) => this.#driver.provideImage(pin, signal));
  }

  buildImage(name: string, context: Snapshot, dockerfile: string, signal: AbortSignal): Promise<ImagePin> {
    return this.#call((either) => this.#builder.buildImage(name, context, dockerfile, either), signal);
  }

  saveImage(name: string): Promise<Readable> {
    return this.#call(() => this.#builder.saveImage(name));
  }

  loadImage(archive: Readable): Promise<void> {
    return this.#call(() => this.#builder.loadImage(archive));
  }

  get #builder(): NonNullable<Driver["builder"]> {
    if (this.#driver.builder) return this.#driver.builder;
    throw new UserError(`The ${this.driver} driver builds no image.`);
  }

  isUp(): Promise<boolean> {
    return this.#driver.isUp();
  }

  run(request: SandboxRequest, signal?: AbortSignal): Promise<SandboxResult> {
    return this.#call((either) => this.#driver.run(request, either), signal);
  }

  reap(): Promise<number> {
    return this.#call(() => this.#driver.reap());
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  async #close(): Promise<void> {
    for (const call of this.#calls.keys()) call.abort(new Error("The sandbox driver was closed"));
    await Promise.allSettled([...this.#calls.values(), this.#reaper.stop()]);
    await this.#driver.close();
  }

  /** `AbortSignal.any` would do, but on Node 20 it leaks a little for each call on a long-lived signal. */
  async #call<T>(work: (signal: AbortSignal) => Promise<T>, signal?: AbortSignal): Promise<T> {
    if (this.#closed) throw new Error("The sandbox driver is closed");
    signal?.throwIfAborted();
    const call = new AbortController();
    const forward = (): void => call.abort(signal?.reason);
    signal?.addEventListener("abort", forward);
    try {
      const done = work(call.signal);
      this.#calls.set(call, done);
      return await done;
    } catch (error) {
      throw call.signal.aborted ? call.signal.reason : error;
    } finally {
      signal?.removeEventListener("abort", forward);
      this.#calls.delete(call);
    }
  }
}
