import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { parseJson } from "@evalfarm/util";
import * as z from "zod";
import { type KubernetesApi, ignoring } from "./api.ts";
import { PodDisrupted, type PodState, disruptionOf, podStateSchema } from "./pod-state.ts";
import { PodStream } from "./pod-stream.ts";

/** How long a node gets to report what has already happened, or to kill a pod. */
export const REPORT_TIMEOUT_MS = 60_000;
/** How long a pod's state gets to explain why something in it has stopped working. */
export const SETTLE_MS = 15_000;
const REWATCH_MS = 1000;
/** A watch is renewed when it has been idle for this long, in case its connection has died silently. */
const WATCH_SECONDS = 45;

const eventSchema = z.object({ type: z.enum(["ADDED", "MODIFIED", "DELETED"]), object: podStateSchema });

/** A pod that we created. It follows the pod's state until `remove` has ended. */
export class Pod {
  state: PodState;
  readonly #cluster: KubernetesApi;
  readonly #collection: string;
  readonly #name: string;
  readonly #signal: AbortSignal;
  readonly #changes = new EventEmitter();
  readonly #lost = new AbortController();
  readonly #watching = new AbortController();
  readonly #streams = new Set<PodStream>();
  #isGone = false;
  #removal: Promise<void> | undefined;

  /** @param signal aborts every wait but that for its removal. */
  constructor(
    cluster: KubernetesApi,
    collection: string,
    name: string,
    created: unknown,
    signal: AbortSignal,
  ) {
    this.#cluster = cluster;
    this.#collection = collection;
    this.#name = name;
    this.#signal = signal;
    this.state = podStateSchema.parse(created);
    this.#watch().catch(() => {});
  }

  /** Aborts if the cluster takes the pod away, or its relay fails. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  lose(reason: unknown): void {
    if (!this.#removal) this.#lost.abort(reason);
    this.#changes.emit("change");
  }

  onChange(listener: (state: PodState) => void): void {
    this.#changes.on("change", () => listener(this.state));
    listener(this.state);
  }

  /** Resolves with the first result of `find` that is not undefined, or with undefined at the timeout. */
  until<Found>(find: (state: PodState) => Found | undefined, timeoutMs: number): Promise<Found | undefined> {
    const findUnlessLost = (): Found | undefined => {
      this.lost.throwIfAborted();
      if (this.#removal) throw new Error("The sandbox's pod was removed");
      return find(this.state);
    };
    return this.#until(findUnlessLost, timeoutMs, this.#signal);
  }

  attach(container: string, outputs: readonly ("stdout" | "stderr")[]): Promise<PodStream> {
    return this.#connect("attach", container, outputs, []);
  }

  exec(container: string, command: readonly string[]): Promise<PodStream> {
    return this.#connect("exec", container, ["stdout", "stderr"], command);
  }

  async addContainer(container: object): Promise<void> {
    await this.#cluster.call(`${this.#path}/ephemeralcontainers?fieldValidation=Strict`, {
      method: "PATCH",
      contentType: "application/strategic-merge-patch+json",
      body: { spec: { ephemeralContainers: [container] } },
    });
  }

  /** Resolves once its node has confirmed that its processes are gone. */
  remove(): Promise<void> {
    return (this.#removal ??= this.#remove().finally(() => this.#watching.abort()));
  }

  get #path(): string {
    return `${this.#collection}/${this.#name}`;
  }

  async #remove(): Promise<void> {
    for (const stream of this.#streams) stream.close();
    await this.#cluster.call(this.#path, { method: "DELETE" }).catch(ignoring(404));
    // A node that has gone silent looks like a command that hangs, which must not count against the app.
    if (!(await this.#until(() => this.#isGone || undefined, REPORT_TIMEOUT_MS))) {
      throw new Error("The node of the sandbox's pod does not answer");
    }
  }

  async #until<Found>(
    find: () => Found | undefined,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<Found | undefined> {
    let isLate = false;
    const wake = (): boolean => this.#changes.emit("change");
    const timer = setTimeout(() => ((isLate = true), wake()), timeoutMs);
    try {
      for (;;) {
        const found = find();
        if (found !== undefined || isLate) return found;
        await once(this.#changes, "change", { signal });
      }
    } finally {
      clearTimeout(timer);
    }
  }

  async #connect(
    verb: "attach" | "exec",
    container: string,
    outputs: readonly string[],
    command: readonly string[],
  ): Promise<PodStream> {
    const query = new URLSearchParams({ container, stdin: "true" });
    for (const output of outputs) query.append(output, "true");
    for (const word of command) query.append("command", word);
    const stream = await PodStream.open(this.#cluster, `${this.#path}/${verb}?${query}`, this.#signal);
    if (this.#removal) stream.close();
    this.#streams.add(stream);
    void stream.exited.catch(() => {}).then(() => this.#streams.delete(stream));
    return stream;
  }

  #update(state: PodState, isGone: boolean): void {
    [this.state, this.#isGone] = [state, isGone];
    const disruption = disruptionOf(state) ?? (isGone && new PodDisrupted("it was deleted"));
    if (disruption) this.lose(disruption);
    else this.#changes.emit("change");
  }

  async #watch(): Promise<void> {
    const { signal } = this.#watching;
    while (!this.#isGone) {
      await this.#readEvents(signal).catch(() => sleep(REWATCH_MS, undefined, { signal }));
      // A watch cannot always be resumed, so this catches up first.
      const current = await this.#cluster
        .call(this.#path)
        .catch(ignoring(404))
        .catch(() => null);
      if (current !== null) this.#update(podStateSchema.safeParse(current).data ?? this.state, !current);
    }
  }

  async #readEvents(signal: AbortSignal): Promise<void> {
    const query = new URLSearchParams({
      watch: "true",
      fieldSelector: `metadata.name=${this.#name}`,
      resourceVersion: this.state.metadata.resourceVersion,
    });
    const input = await this.#cluster.open(`${this.#collection}?${query}`, { signal });
    input.setTimeout(WATCH_SECONDS * 1000, () => input.destroy(new Error("The watch is idle")));
    try {
      for await (const line of createInterface({ input })) {
        const { type, object } = eventSchema.parse(parseJson(line));
        this.#update(object, type === "DELETED");
      }
    } finally {
      input.destroy();
    }
  }
}
