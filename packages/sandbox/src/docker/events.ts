import * as z from "zod";
import type { Engine } from "./engine.ts";
import { messagesOf } from "./streams.ts";

/** An idle connection may be dropped on the way without notice, so none is kept for long. */
const LINGER_MS = 5000;

const eventSchema = z.object({
  Action: z.string(),
  Actor: z.object({ ID: z.string(), Attributes: z.object({ exitCode: z.coerce.number().optional() }) }),
});

interface Watcher {
  onOutOfMemory(): void;
  resolve(exitCode: number): void;
  reject(error: unknown): void;
}

/**
 * Follows an owner's containers over one stream of events. Only events tell a command's own exit from `docker kill` or
 * an engine's shutdown.
 */
export class ContainerEvents {
  readonly #engine: Engine;
  readonly #label: string;
  readonly #watchers = new Map<string, Watcher>();
  #stream: AbortController | undefined;
  #linger: NodeJS.Timeout | undefined;

  constructor(engine: Engine, label: string) {
    this.#engine = engine;
    this.#label = label;
  }

  /** Call it before starting the container. Running out of memory may be reported later, until `signal` aborts. */
  exitOf(id: string, signal: AbortSignal, onOutOfMemory: () => void): Promise<number> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      clearTimeout(this.#linger);
      this.#watchers.set(id, { onOutOfMemory, resolve, reject });
      signal.addEventListener("abort", () => {
        reject(signal.reason);
        this.#watchers.delete(id);
        if (this.#watchers.size === 0) this.#linger = setTimeout(() => this.close(), LINGER_MS).unref();
      });
      if (!this.#stream) void this.#follow((this.#stream = new AbortController()));
    });
  }

  close(): void {
    this.#stream?.abort();
    this.#stream = undefined;
  }

  async #follow(stream: AbortController): Promise<void> {
    const cause = await this.#read(stream.signal).catch((error: unknown) => error);
    if (this.#stream !== stream) return;
    this.close();
    const lost = new Error("The Docker engine went away", { cause });
    for (const watcher of this.#watchers.values()) watcher.reject(lost);
  }

  async #read(abortSignal: AbortSignal): Promise<void> {
    const filters = { label: [this.#label], event: ["oom", "kill", "die", "destroy"] };
    // `since` replays what happened before this call arrived.
    const events = await this.#engine.streams.getEvents({ since: 1, filters, abortSignal });
    for await (const { Action, Actor } of messagesOf(events, eventSchema)) {
      const watcher = this.#watchers.get(Actor.ID);
      const { exitCode } = Actor.Attributes;
      if (Action === "oom") watcher?.onOutOfMemory();
      else if (Action === "die" && exitCode !== undefined) watcher?.resolve(exitCode);
      else watcher?.reject(new Error("The sandbox was killed or removed from outside"));
    }
  }
}
