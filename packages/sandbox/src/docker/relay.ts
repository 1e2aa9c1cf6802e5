import { setMaxListeners } from "node:events";
import { Duplex } from "node:stream";
import { KIB, MIB, messageOf } from "@evalfarm/util";
import type Docker from "dockerode";
import { abortable } from "../async.ts";
import { CappedBuffer } from "../capped-buffer.ts";
import { RELAY_PROGRAM } from "../relay/program.ts";
import { type TunnelEnd, tunnelEnd } from "../relay/tunnel.ts";
import type { GatewayLink } from "../sandbox.ts";
import { hardened, type OwnRelay } from "./container-spec.ts";
import type { Engine } from "./engine.ts";
import type { EngineResources } from "./resources.ts";
import type { RelayImage } from "./relay-image.ts";
import { attach, readOutput } from "./streams.ts";

const PING_TIMEOUT_MS = 120_000;
const SPARE_MS = 5000;
const MEMORY = 512 * MIB;

export interface RelayOptions {
  engine: Engine;
  resources: EngineResources;
  image: RelayImage;
  /** Whether the sandbox brings its own /etc/hosts. Otherwise it gets the relay's. */
  hasHostsFile: boolean;
  /** Changes the container's settings, for example to put it on a task's private network. */
  adapt?: ((spec: Docker.ContainerCreateOptions) => Docker.ContainerCreateOptions) | undefined;
}

function tunnelOver(
  socket: Duplex,
  gateway: Pick<GatewayLink, "accept">,
  onLost: (cause: string) => void,
): TunnelEnd {
  const stderr = new CappedBuffer(4 * KIB);
  const tunnel = tunnelEnd(
    Duplex,
    (bytes) => socket.write(bytes),
    (connection) => gateway.accept(connection),
  );
  readOutput(socket, { stdout: tunnel.feed, stderr: (bytes) => stderr.append(bytes) }).then(
    () => onLost(stderr.bytes.toString().trim() || "it ended"),
    (error: unknown) => onLost(messageOf(error)),
  );
  return tunnel;
}

export type RelayWork<Result> = (relay: OwnRelay) => Promise<Result>;

/**
 * A container that has no network, and carries the gateway's traffic over its attach stream. That needs no disk shared
 * with the engine, and nothing from the sandbox's image.
 */
export class Relay {
  /** Whether its loopback interface had never carried a packet when it last answered. */
  isUnused = false;
  readonly #id: string;
  readonly #resources: EngineResources;
  readonly #lost = new AbortController();
  #isClosing = false;
  #socket: Duplex | undefined;
  #tunnel: TunnelEnd | undefined;
  #gateway: Pick<GatewayLink, "accept"> | undefined;

  private constructor(id: string, resources: EngineResources) {
    this.#id = id;
    this.#resources = resources;
    setMaxListeners(0, this.#lost.signal);
  }

  static async start(
    { engine, resources, image, hasHostsFile, adapt }: RelayOptions,
    signal: AbortSignal,
  ): Promise<Relay> {
    const spec = hardened(engine, {
      Image: image.id,
      Entrypoint: ["node", "-e", RELAY_PROGRAM],
      Env: image.env,
      OpenStdin: true,
      StdinOnce: true,
      NetworkDisabled: hasHostsFile,
      HostConfig: { Memory: MEMORY, MemorySwap: MEMORY, PidsLimit: 64 },
    });
    const id = await resources.createContainer("relay", adapt?.(spec) ?? spec);
    const relay = new Relay(id, resources);
    try {
      relay.#socket = await attach(engine.streams, id, ["stdin", "stdout", "stderr"], signal);
      const accept = (connection: Duplex): void => relay.#gateway?.accept(connection);
      relay.#tunnel = tunnelOver(relay.#socket, { accept }, (cause) => relay.#lose(cause));
      await engine.api.getContainer(id).start();
      await relay.#ping(signal);
      return relay;
    } catch (error) {
      await relay.close();
      throw error;
    }
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** A stream to a relay whose program accepts them. */
  open(): Duplex {
    if (!this.#tunnel) throw new Error("The relay has not started");
    return this.#tunnel.open();
  }

  /** Takes the relay for lost if the answer does not come. */
  awaitAnswer<Answer>(answer: Promise<Answer>, signal: AbortSignal): Promise<Answer> {
    const timer = setTimeout(() => this.#lose("it did not answer"), PING_TIMEOUT_MS);
    return abortable(abortable(answer, this.lost), signal).finally(() => clearTimeout(timer));
  }

  async serve<Result>(
    gateway: Pick<GatewayLink, "accept">,
    signal: AbortSignal,
    work: RelayWork<Result>,
  ): Promise<Result> {
    this.#gateway = gateway;
    this.isUnused = false;
    const result = await work({ kind: "own", id: this.#id, lost: this.#lost.signal });
    // If the relay died, the app may have failed and exited before the engine reports it, so check again.
    this.isUnused = await this.#ping(signal);
    return result;
  }

  /** A failed removal does not affect the result, and is retried later. */
  async close(): Promise<void> {
    this.#isClosing = true;
    this.#socket?.destroy();
    await this.#resources.removeContainer(this.#id).catch(() => {});
  }

  #lose(cause: string): void {
    if (!this.#isClosing) this.#lost.abort(new Error(`The relay to the model gateway was lost: ${cause}`));
  }

  #ping(signal: AbortSignal): Promise<boolean> {
    return this.awaitAnswer(Promise.resolve(this.#tunnel?.ping() ?? false), signal);
  }
}

/** Runs `work` with a relay of its own. */
export async function withRelay<Result>(
  options: RelayOptions,
  gateway: Pick<GatewayLink, "accept">,
  signal: AbortSignal,
  work: RelayWork<Result>,
): Promise<Result> {
  const relay = await Relay.start(options, signal);
  return relay.serve(gateway, signal, work).finally(() => relay.close());
}

/**
 * Most tasks are offered the network, and many trials never use it. A relay that no packet has touched is as good as
 * new, so it waits a moment for the next trial.
 */
export class SpareRelays {
  readonly #expiries = new Map<Relay, NodeJS.Timeout>();

  readonly withRelay: typeof withRelay = async (options, gateway, signal, work) => {
    const relay = this.#take() ?? (await Relay.start(options, signal));
    try {
      return await relay.serve(gateway, signal, work);
    } finally {
      // A container that could not be removed may still share its network.
      if (relay.isUnused && !options.resources.hasFailedRemovals) this.#keep(relay);
      else await relay.close();
    }
  };

  async close(): Promise<void> {
    await Promise.all([...this.#expiries.keys()].map((relay) => this.#remove(relay).close()));
  }

  #keep(relay: Relay): void {
    this.#expiries.set(
      relay,
      setTimeout(() => void this.#remove(relay).close(), SPARE_MS),
    );
  }

  #take(): Relay | undefined {
    const relay = [...this.#expiries.keys()].findLast(({ lost }) => !lost.aborted);
    return relay && this.#remove(relay);
  }

  #remove(relay: Relay): Relay {
    clearTimeout(this.#expiries.get(relay));
    this.#expiries.delete(relay);
    return relay;
  }
}
