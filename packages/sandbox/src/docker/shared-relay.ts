import { randomBytes } from "node:crypto";
import { Duplex } from "node:stream";
import type Docker from "dockerode";
import { abortable } from "../async.ts";
import { tunnelEnd } from "../relay/tunnel.ts";
import type { GatewayLink } from "../sandbox.ts";
import { GATEWAY_FOLDER } from "../system.ts";
import type { HandOver } from "./container-spec.ts";
import { Relay, type RelayOptions } from "./relay.ts";
import { removeVolume } from "./resources.ts";
import { NAME_LENGTH, SANDBOX_FOLDERS, sharedRelayProgram } from "./shared-relay-program.ts";

const TMPFS = { type: "tmpfs", device: "tmpfs", o: "size=1m,mode=1777" };

interface Running {
  relay: Relay;
  volume: string;
}

/**
 * One relay for all of a driver's sandboxes, since a container for each doubles their cost. Every sandbox keeps its own
 * network namespace, and hands the relay a socket that listens there.
 */
export class SharedRelay {
  readonly #closing: AbortSignal;
  #running: Promise<Running> | undefined;

  constructor(closing: AbortSignal) {
    this.#closing = closing;
  }

  async serve<Result>(
    options: RelayOptions,
    gateway: Pick<GatewayLink, "accept">,
    signal: AbortSignal,
    work: (handOver: HandOver) => Promise<Result>,
  ): Promise<Result> {
    const { relay, volume } = await abortable(this.ensureRunning(options), signal);
    relay.lost.throwIfAborted();
    const name = randomBytes(NAME_LENGTH / 2).toString("hex");
    const lost = new AbortController();
    const onRelayLost = (): void => lost.abort(relay.lost.reason);
    const onDropped = (): void => lost.abort(new Error("The relay to the model gateway dropped the sandbox"));
    const stream = relay.open().on("error", onDropped).on("end", onDropped);
    const tunnel = tunnelEnd(
      Duplex,
      (bytes) => stream.write(bytes),
      (connection) => gateway.accept(connection),
    );
    const ping = (): Promise<unknown> => relay.awaitAnswer(abortable(tunnel.ping(), lost.signal), signal);
    relay.lost.addEventListener("abort", onRelayLost);
    try {
      stream.on("data", tunnel.feed).write(name);
      await ping();
      const result = await work({
        kind: "shared",
        volume,
        folder: `${SANDBOX_FOLDERS}/${name}`,
        lost: lost.signal,
      });
      // If the relay died, the app may have failed and exited before the engine reports it, so check again.
      await ping();
      return result;
    } finally {
      relay.lost.removeEventListener("abort", onRelayLost);
      stream
        .off("error", onDropped)
        .off("end", onDropped)
        .on("error", () => {})
        .destroy();
    }
  }

  /** The driver removes the volume, with all its others. */
  async close(): Promise<void> {
    const running = await this.#running?.catch(() => {});
    await running?.relay.close();
  }

  ensureRunning(options: RelayOptions): Promise<Running> {
    this.#running ??= this.#start(options).catch((error: unknown) => {
      this.#running = undefined;
      throw error;
    });
    return this.#running;
  }

  async #start(options: RelayOptions): Promise<Running> {
    const { processor, info } = options.engine;
    if (!processor) throw new Error(`There is no listener for ${info.Architecture}`);
    const volume = await options.resources.createVolume("relay", TMPFS);
    const discardVolume = (): Promise<void> => removeVolume(options.engine.api, volume).catch(() => {});
    const adapt = (spec: Docker.ContainerCreateOptions): Docker.ContainerCreateOptions => ({
      ...spec,
      Entrypoint: ["node", "-e", sharedRelayProgram(processor)],
      HostConfig: {
        ...spec.HostConfig,
        // Under a common cap, one sandbox could end the others' calls. The tunnel bounds what each makes it hold.
        Memory: undefined,
        MemorySwap: undefined,
        PidsLimit: undefined,
        Mounts: [{ Type: "volume", Source: volume, Target: GATEWAY_FOLDER }],
      },
    });
    const relay = await Relay.start({ ...options, adapt }, this.#closing).catch(async (error: unknown) => {
      await discardVolume();
      throw error;
    });
    relay.lost.addEventListener("abort", () => {
      this.#running = undefined;
      void relay.close().then(discardVolume);
    });
    return { relay, volume };
  }
}
