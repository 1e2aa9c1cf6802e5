import type { ChildProcess } from "node:child_process";
import { Server } from "node:net";
import { join } from "node:path";
import { GATEWAY_PORT } from "@evalfarm/protocol";
import type { GatewayLink } from "../sandbox.ts";

/** Node's own channel, which can carry a socket. It is closed before the spawner starts. */
export const IPC_FD = 9;

/** The program in the system snapshot that sends the listener. */
export const LISTEN_FILE = "listen";

/** The same in Node, which is slow to start, for a temp folder that is mounted `noexec`. */
const SEND_LISTENER = `const server = require("node:net").createServer();
server.listen(${GATEWAY_PORT}, "127.0.0.1", () => process.send("listening", server, () => process.exit()));`;

/**
 * Runs `argv` in a network namespace with nothing but a loopback interface. Before that, a socket that listens there
 * is handed to this process, so that no relay of ours runs beside the command.
 */
export function inGatewayNetwork(bwrap: string, system: string, argv: readonly string[]): string[] {
  const script = `{ "$1" 2>/dev/null || "$2" -e "$3"; } </dev/null >/dev/null && shift 3 && exec "$@" ${IPC_FD}>&-`;
  const sendListener = [
    "/bin/sh",
    "-c",
    script,
    "sh",
    join(system, LISTEN_FILE),
    process.execPath,
    SEND_LISTENER,
  ];
  return [bwrap, "--unshare-net", "--dev-bind", "/", "/", "--", ...sendListener, ...argv];
}

/** Serves the socket that the child hands over, for as long as the child lives. */
export function serveGateway(child: ChildProcess, gateway: GatewayLink, fail: () => void): void {
  let hasClosed = false;
  child.once("close", () => (hasClosed = true));
  child.once("message", (_message, server) => {
    if (!(server instanceof Server)) return fail();
    if (hasClosed) return void server.close();
    server.on("error", fail).on("connection", (socket) => gateway.accept(socket.setNoDelay()));
    child.once("close", () => server.close());
  });
}
