import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { UserError } from "@evalfarm/util";
import pRetry from "p-retry";

/** Redis is only transport here, so it keeps nothing on disk. */
export const TRANSIENT_REDIS_ARGUMENTS: readonly string[] = ["--save", "", "--appendonly", "no"];

// The pipe on descriptor 3 closes when this process ends, even by SIGKILL. The script then stops the server.
const SUPERVISOR = `folder=$1; shift
"$@" & server=$!
{ read -r _ <&3; kill "$server"; } >/dev/null 2>&1 &
wait "$server"
rm -rf "$folder"`;

export interface PrivateRedis {
  address: string;
  stop(): Promise<void>;
}

/** Connects, since the socket file exists a moment before the server listens. */
async function probe(address: string): Promise<void> {
  const socket = connect(address);
  await once(socket, "connect").finally(() => socket.destroy());
}

/** Starts a Redis server on a socket in `folder`, and removes the folder when the server ends. */
export async function startPrivateRedis(program: string, folder: string): Promise<PrivateRedis> {
  const address = join(folder, "redis.sock");
  const socketOnly = ["--port", "0", "--unixsocket", address, "--unixsocketperm", "700"];
  const command = [program, ...socketOnly, ...TRANSIENT_REDIS_ARGUMENTS];
  // Detached, so that Ctrl-C reaches only this process, which can then shut the queue down in order.
  const shell = spawn("/bin/sh", ["-c", SUPERVISOR, "sh", folder, ...command], {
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

  const shouldRetry = (): boolean => shell.exitCode === null && shell.signalCode === null;
  await pRetry(() => probe(address), { retries: Infinity, factor: 1, minTimeout: 5, shouldRetry }).catch(
    async () => {
      await stop();
      throw new UserError(
        `${program} did not start (${printed.trim().split("\n").at(-1)}). Reinstall it, or take it off PATH to use a container.`,
      );
    },
  );
  return { address, stop };
}
