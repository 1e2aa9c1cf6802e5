import { Duplex } from "node:stream";
import { KIB, messageOf } from "@evalfarm/util";
import { abortable } from "../async.ts";
import { CappedBuffer } from "../capped-buffer.ts";
import { RELAY_PROGRAM } from "../relay/program.ts";
import { tunnelEnd } from "../relay/tunnel.ts";
import type { GatewayLink } from "../sandbox.ts";
import { CONTAINERS } from "./pod-spec.ts";
import { type Pod, REPORT_TIMEOUT_MS, SETTLE_MS } from "./pod.ts";

/**
 * Carries the gateway's traffic over an exec stream, so that the pod needs no network. Losing the relay loses the pod.
 * Resolves once it listens, with a function that checks that it still does.
 */
export async function startRelay(
  pod: Pod,
  gateway: Pick<GatewayLink, "accept">,
  signal: AbortSignal,
): Promise<() => Promise<void>> {
  const stream = await pod.exec(CONTAINERS.relay, ["node", "-e", RELAY_PROGRAM]);
  const lose = (cause: string): void =>
    pod.lose(new Error(`The relay to the model gateway was lost: ${cause}`));
  const connections = new Set<Duplex>();
  const tunnel = tunnelEnd(
    Duplex,
    (bytes) => stream.stdin.write(bytes),
    (connection) => {
      connections.add(connection.on("close", () => connections.delete(connection)));
      gateway.accept(connection);
    },
  );
  const feed = (bytes: Buffer): void => {
    try {
      tunnel.feed(bytes);
    } catch (error) {
      stream.close(error);
    }
  };
  const stderr = new CappedBuffer(4 * KIB);
  void stream
    .read({ stdout: feed, stderr: (bytes) => stderr.append(bytes) })
    .then(() => stderr.bytes.toString().trim() || "it ended", messageOf)
    .then(async (cause) => {
      for (const connection of connections) connection.destroy();
      // An eviction stops the relay before it shows in the pod's state, and says more about whose fault it is.
      await pod.until(() => undefined, SETTLE_MS).catch(() => {});
      lose(cause);
    });

  const ping = async (): Promise<void> => {
    const timer = setTimeout(lose, REPORT_TIMEOUT_MS, "it did not answer");
    await abortable(abortable(tunnel.ping(), pod.lost), signal).finally(() => clearTimeout(timer));
  };
  await ping();
  return ping;
}
