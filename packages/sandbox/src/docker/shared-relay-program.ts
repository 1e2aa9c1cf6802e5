import { forwardListener, listenForPeer } from "../native/programs.ts";
import type { Processor } from "../native/executable.ts";
import { CARRY_CONNECTIONS } from "../relay/program.ts";
import { tunnelEnd } from "../relay/tunnel.ts";
import { GATEWAY_FOLDER } from "../system.ts";

const SOCKET = "socket";
const IPC_FD = 3;
/** The length of the name of a sandbox's folder, which is the first thing on its stream. */
export const NAME_LENGTH = 32;

/** A sandbox's first program, which runs its arguments once the relay has the sandbox's listener. */
export const LISTEN = `${GATEWAY_FOLDER}/listen`;

/** Nobody can list it, so a sandbox finds only the folder in it whose random name it was given. */
export const SANDBOX_FOLDERS = `${GATEWAY_FOLDER}/sandboxes`;

/**
 * For `node -e`. Each stream that the worker opens is one sandbox, and carries a tunnel of its own. The relay makes a
 * unix socket for it, takes a listener from the first connection, and removes the socket before the command starts.
 * Any failure closes that stream alone.
 */
export function sharedRelayProgram(processor: Processor): string {
  const programs = {
    listen: listenForPeer(processor, SOCKET).toString("base64"),
    forward: forwardListener(processor, IPC_FD).toString("base64"),
  };
  return `const fs = require("node:fs"), { Duplex } = require("node:stream");
const tunnelEnd = ${tunnelEnd.toString()};
const carry = ${CARRY_CONNECTIONS};
process.chdir("${GATEWAY_FOLDER}");
for (const [name, bytes] of Object.entries(${JSON.stringify(programs)})) fs.writeFileSync(name, bytes, { encoding: "base64", mode: 0o555 });
fs.mkdirSync("${SANDBOX_FOLDERS}", 0o311);
process.chdir("${SANDBOX_FOLDERS}");

function serve(stream, name) {
  const tunnel = tunnelEnd(Duplex, (bytes) => stream.write(bytes), null);
  const fail = () => stream.destroy();
  const untilClosed = (close) => (stream.destroyed ? close() : stream.on("close", close));
  const door = require("node:net").createServer({ pauseOnConnect: true });
  const closeDoor = () => (door.close(), fs.rmSync(name, { recursive: true, force: true }));
  untilClosed(closeDoor);
  fs.mkdirSync(name);
  door.on("error", fail).listen(name + "/${SOCKET}", () => stream.on("data", tunnel.feed));
  door.once("connection", (peer) => {
    closeDoor();
    untilClosed(() => peer.destroy());
    const forwarder = require("node:child_process").spawn("../forward", { stdio: [peer, "ignore", "ignore", "ipc"] });
    forwarder.on("error", fail).on("close", () => setImmediate(() => peer.destroyed || fail()));
    forwarder.once("message", (_, server) => {
      if (!server) return fail();
      const sockets = new Set();
      carry(server, tunnel);
      server.on("error", fail).on("connection", (socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
      untilClosed(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
      peer.destroy();
    });
  });
}

const tunnel = tunnelEnd(Duplex, (bytes) => process.stdout.write(bytes), (stream) => {
  stream.on("error", () => {}).once("readable", () => {
    const name = stream.read(${NAME_LENGTH});
    if (name) serve(stream, name.toString());
    else stream.destroy();
  });
});
// Whatever a sandbox makes it throw must not end the other sandboxes' calls.
process.on("uncaughtException", () => {});
process.stdin.on("data", tunnel.feed).on("end", () => process.exit());`;
}
