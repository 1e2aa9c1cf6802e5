import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "@evalfarm/util";

/** Redis is only transport here, so it keeps nothing on disk. */
export const TRANSIENT_REDIS_ARGUMENTS: readonly string[] = ["--save", "", "--appendonly", "no"];

// The pipe on descriptor 3 closes when we end, even by SIGKILL; the server and its folder go with it.
const TETHER = `folder=$1; shift
"$@" & server=$!
{ read -r _ <&3; kill "$server"; } >/dev/null 2>&1 &
wait "$server"
rm -rf "$folder"`;

export interface PrivateRedis {
  address: string;
  stop(): Promise<void>;
}

/** The socket's file is there a moment before it takes connections. */
function isListening(address: string): Promise<boolean> {
  const socket = connect(address);
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** Serves a socket in `folder`, and removes the folder when it ends. */
export async function startPrivateRedis(program: string, folder: string): Promise<PrivateRedis> {
  const address = join(folder, "redis.sock");
  const command = [
    program,
    "--port",
    "0",
    "--unixsocket",
    address,
    "--unixsocketperm",
    "700",
    ...TRANSIENT_REDIS_ARGUMENTS,
  ];
  // Detached, so that Ctrl-C reaches us first and we can still wind the queue down.
  const shell = spawn("/bin/sh", ["-c", TETHER, "sh", folder, ...command], {
    cwd: folder,
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  let printed = "";
  for (const stream of [shell.stdout, shell.stderr]) {
    stream?.on("data", (chunk: Buffer) => (printed = `${printed}${chunk.toString()}`.slice(-500)));
  }
  const ended = once(shell, "exit");
  const stop = async (): Promise<void> => {
    shell.stdio[3]?.destroy();
    await ended;
  };

  while (!(await isListening(address))) {
    if (shell.exitCode !== null || shell.signalCode !== null) {
      await stop();
      throw new UserError(
        `${program} did not start (${printed.trim().split("\n").at(-1)}). Reinstall it, or take it off PATH to use a container.`,
      );
    }
    await sleep(5);
  }
  return { address, stop };
}
