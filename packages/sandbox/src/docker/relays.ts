import { abortable, type PromiseCache } from "../async.ts";
import type { GatewayLink } from "../sandbox.ts";
import type { HandOver } from "./container-spec.ts";
import type { Engine } from "./engine.ts";
import { ensureRelayImage, type RelayImage } from "./relay-image.ts";
import { type RelayOptions, type RelayWork, SpareRelays, withRelay } from "./relay.ts";
import type { EngineResources } from "./resources.ts";
import { SharedRelay } from "./shared-relay.ts";

export const NO_GATEWAY: GatewayLink = { accept: (connection) => connection.destroy(), waitedMs: () => 0 };

type Gateway = Pick<GatewayLink, "accept">;

/** A driver's ways to give a container the gateway, and the image that they all run in. */
export class Relays {
  readonly #engine: Engine;
  readonly #resources: EngineResources;
  readonly #cache: PromiseCache;
  readonly #closing: AbortSignal;
  readonly #spare = new SpareRelays();
  readonly #shared: SharedRelay;

  constructor(engine: Engine, resources: EngineResources, cache: PromiseCache, closing: AbortSignal) {
    this.#engine = engine;
    this.#resources = resources;
    this.#cache = cache;
    this.#closing = closing;
    this.#shared = new SharedRelay(closing);
  }

  /** For a sandbox that can hand over a listener. */
  async shared<Result>(
    gateway: Gateway,
    signal: AbortSignal,
    work: (handOver: HandOver) => Promise<Result>,
  ): Promise<Result> {
    // Starting the shared relay also proves the image, which saves a container.
    const probe = (image: RelayImage): Promise<unknown> =>
      this.#shared.ensureRunning(this.#options(image)).catch(() => this.#probe(image));
    return this.#shared.serve(this.#options(await this.#image(signal, probe)), gateway, signal, work);
  }

  /** A new relay, whose network the container shares. */
  async own<Result>(
    gateway: Gateway,
    settings: Pick<RelayOptions, "hasHostsFile" | "adapt">,
    signal: AbortSignal,
    work: RelayWork<Result>,
  ): Promise<Result> {
    return withRelay({ ...this.#options(await this.#image(signal)), ...settings }, gateway, signal, work);
  }

  /** Like `own`, but it may be one that no packet has touched. */
  async spare<Result>(gateway: Gateway, signal: AbortSignal, work: RelayWork<Result>): Promise<Result> {
    return this.#spare.withRelay(this.#options(await this.#image(signal)), gateway, signal, work);
  }

  async close(): Promise<void> {
    await Promise.all([this.#spare.close(), this.#shared.close()]);
  }

  #options(image: RelayImage): RelayOptions {
    return { engine: this.#engine, resources: this.#resources, image, hasHostsFile: true };
  }

  #probe(image: RelayImage): Promise<unknown> {
    return withRelay(this.#options(image), NO_GATEWAY, this.#closing, () => Promise.resolve());
  }

  #image(signal: AbortSignal, probe = (image: RelayImage) => this.#probe(image)): Promise<RelayImage> {
    const image = this.#cache.get("relay", () => ensureRelayImage(this.#engine, probe, this.#closing));
    return abortable(image, signal);
  }
}
