// AWS's JavaScript SDK speaks only HTTP/2 to Bedrock, which a server for HTTP/1.1 would refuse.
import { request } from "node:http";
import { type Duplex, duplexPair, pipeline } from "node:stream";
import { headersWhere } from "./network/exchange.ts";
import { endToEnd } from "./network/named-hosts.ts";

/** How an HTTP/2 client's first bytes start. No HTTP/1.1 method does. */
const PREFACE = "PRI ";

/** Repeats each request of an HTTP/2 connection over an HTTP/1.1 connection of its own. */
async function bridge(connection: Duplex, accept: (connection: Duplex) => void): Promise<void> {
  const { createServer, constants } = await import("node:http2");
  const server = createServer().on("stream", (stream, given) => {
    const [ours, theirs] = duplexPair();
    // Unlike with a socket, closing one end of the pair does not close the other.
    ours.once("close", () => theirs.destroy());
    theirs.once("close", () => ours.destroy());
    const fail = (): void => stream.close(constants.NGHTTP2_INTERNAL_ERROR);
    stream.on("error", () => {}).once("close", () => ours.destroy());
    accept(theirs);
    try {
      // Kept alive, since closing would discard what a slow reader has not yet taken.
      const headers = { ...headersWhere(given, (name) => !name.startsWith(":")), connection: "keep-alive" };
      const options = {
        method: given[":method"],
        path: given[":path"],
        headers,
        createConnection: () => ours,
      };
      const sending = request(options, (reply) => {
        if (stream.closed || stream.destroyed) return;
        stream.respond({ ...endToEnd(reply.headers), ":status": reply.statusCode });
        pipeline(reply, stream, () => {});
      });
      stream.pipe(sending.on("error", fail));
    } catch {
      fail();
    }
  });
  if (!connection.destroyed) server.emit("connection", connection);
}

/** Gives `serve` the connection if it speaks HTTP/1.1. If it speaks HTTP/2, `accept` gets one for each request. */
export function byProtocol(
  connection: Duplex,
  serve: () => void,
  accept: (connection: Duplex) => void,
): void {
  connection.once("data", (first: Buffer) => {
    connection.pause().unshift(first);
    if (first.toString("latin1", 0, PREFACE.length) === PREFACE) {
      bridge(connection, accept).catch(() => connection.destroy());
    } else {
      serve();
      connection.resume();
    }
  });
}
