import { GATEWAY_PORT } from "@evalfarm/protocol";
import { tunnelEnd } from "./tunnel.ts";

/** The source of a function that carries each of a server's connections through a tunnel. */
export const CARRY_CONNECTIONS = `(server, tunnel) => {
  server.maxConnections = 512;
  return server.on("connection", (socket) => {
    const stream = tunnel.open();
    socket.setNoDelay().pipe(stream).pipe(socket);
    stream.on("error", () => {}).on("close", () => socket.end().resume());
    socket.on("error", () => {}).on("close", () => stream.destroy());
  });
}`;

/** The relay's program. It tunnels each connection over its stdio, and answers a ping only once it is listening. */
export const RELAY_PROGRAM = `const isUnused = () => /lo: +0 /.test(require("node:fs").readFileSync("/proc/net/dev", "utf8"));
const tunnel = (${tunnelEnd.toString()})(require("node:stream").Duplex, (bytes) => process.stdout.write(bytes), null, isUnused);
const server = (${CARRY_CONNECTIONS})(require("node:net").createServer(), tunnel);
server.listen(${GATEWAY_PORT}, "127.0.0.1", () => process.stdin.on("data", tunnel.feed).on("end", () => process.exit()));`;
