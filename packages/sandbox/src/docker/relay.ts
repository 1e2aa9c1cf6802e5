import { Duplex } from "node:stream";
import { GATEWAY_PORT } from "@evalfarm/protocol";
import { KIB, MIB, messageOf } from "@evalfarm/util";
import { abortable } from "../async.ts";
import { CappedBuffer } from "../capped-buffer.ts";
import type { GatewayLink } from "../sandbox.ts";
import { type ContainerPlan, hardened } from "./container-spec.ts";
import type { Engine } from "./engine.ts";
import type { EngineResources } from "./resources.ts";
import type { RelayImage } from "./relay-image.ts";
import { attach, readOutput } from "./streams.ts";
import { type TunnelEnd, tunnelEnd } from "./tunnel.ts";

const PING_TIMEOUT_MS = 120_000;
const MEMORY = 512 * MIB;

/** The relay's program. It tunnels each connection over its stdio, and answers a ping only once it is listening. */
const PROGRAM = `const tunnel = (${tunnelEnd.toString()})(require("node:stream").Duplex, (bytes) => process.stdout.write(bytes));
const server = require("node:net").createServer({ noDelay: true }, (socket) => {
  const stream = tunnel.open();
  socket.pipe(stream).pipe(socket);
  stream.on("error", () => {}).on("close", () => socket.end().resume());
  socket.on("error", () => {}).on("close", () => stream.destroy());
});
server.maxConnections = 512;
server.listen(${GATEWAY_PORT}, "127.0.0.1", () => process.stdin.on("data", tunnel.feed).on("end", () => process.exit()));`;

interface RelayOptions {
  engine: Engine;
  resources: EngineResources;
  image: RelayImage;
  /** Whether the sandbox brings its own /etc/hosts. Otherwise it gets the relay's. */
  hasHostsFile: boolean;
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

/**
 * Runs `work` with a relay container, which has no network and carries the gateway's traffic over its attach stream.
 * That needs no disk shared with the engine, and nothing from the sandbox's image.
 */
export async function withRelay<Result>(
  { engine, resources, image, hasHostsFile }: RelayOptions,
  gateway: Pick<GatewayLink, "accept">,
  signal: AbortSignal,
  work: (relay: ContainerPlan["relay"]) => Promise<Result>,
): Promise<Result> {
  const id = await resources.createContainer(
    "relay",
    hardened(engine, {
      Image: image.id,
      Entrypoint: ["node", "-e", PROGRAM],
      Env: image.env,
      OpenStdin: true,
      StdinOnce: true,
      NetworkDisabled: hasHostsFile,
      HostConfig: { Memory: MEMORY, MemorySwap: MEMORY, PidsLimit: 64 },
    }),
  );
  const lost = new AbortController();
  let isClosing = false;
  const onLost = (cause: string): void => {
    if (!isClosing) lost.abort(new Error(`The relay to the model gateway was lost: ${cause}`));
  };
  const awaitPong = async (answer: Promise<unknown>): Promise<void> => {
    const timer = setTimeout(() => onLost("it did not answer"), PING_TIMEOUT_MS);
    await abortable(abortable(answer, lost.signal), signal).finally(() => clearTimeout(timer));
  };
  let socket: Duplex | undefined;
  try {
    socket = await attach(engine.streams, id, ["stdin", "stdout", "stderr"], signal);
    const tunnel = tunnelOver(socket, gateway, onLost);
    await engine.api.getContainer(id).start();
    await awaitPong(tunnel.ping());
    const result = await work({ id, lost: lost.signal });
    // If the relay died, the app may have failed and exited before the engine reports it, so check again.
    await awaitPong(tunnel.ping());
    return result;
  } finally {
    isClosing = true;
    socket?.destroy();
    // A failed removal does not affect the result, and is retried later.
    await resources.removeContainer(id).catch(() => {});
  }
}
