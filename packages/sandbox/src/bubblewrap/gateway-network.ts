import type { ChildProcess } from "node:child_process";
import { Server } from "node:net";
import { GATEWAY_PORT } from "@evalfarm/protocol";
import type { GatewayLink } from "../sandbox.ts";

/** Node's own channel, which can carry a socket. It is closed before the spawner starts. */
export const IPC_FD = 9;

const SEND_LISTENER = `const server = require("node:net").createServer();
server.listen(${GATEWAY_PORT}, "127.0.0.1", () => process.send("listening", server, () => process.exit()));`;

/**
 * Runs `argv` in a network namespace with nothing but a loopback interface. Before that, a socket that listens there
 * is handed to this process, so that no relay of ours runs beside the command.
 */
export function inGatewayNetwork(bwrap: string, argv: readonly string[]): string[] {
  const script = `"$1" -e "$2" </dev/null >/dev/null && shift 2 && exec "$@" ${IPC_FD}>&-`;
  const sendListener = ["/bin/sh", "-c", script, "sh", process.execPath, SEND_LISTENER];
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
