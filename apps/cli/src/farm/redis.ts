import { existsSync } from "node:fs";
import { connect } from "node:net";
import { delimiter, join, resolve } from "node:path";
import { UserError } from "@evalfarm/util";
import { type PrivateRedis, TRANSIENT_REDIS_ARGUMENTS, startPrivateRedis } from "@evalfarm/queue";
import { startService } from "@evalfarm/sandbox";
import type { Logger } from "pino";
import type { Defer } from "../cleanup.ts";

const REDIS_IMAGE = "redis:7-alpine";
const REDIS_PORT = 6379;

export const INSTALL_REDIS =
  process.platform === "darwin" ? "brew install redis" : "sudo apt-get install redis-server";

export function findRedisProgram(): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return ["redis-server", "valkey-server"]
    .flatMap((name) => folders.map((folder) => resolve(folder, name)))
    .find(existsSync);
}

/** Starts a private Redis on a socket in `folder`, from PATH or else in a container. */
export async function startRedis(folder: string, logger: Logger): Promise<PrivateRedis> {
  const program = findRedisProgram();
  if (program) return startPrivateRedis(program, folder);

  const address = join(folder, "redis.sock");
  try {
    const service = await startService({
      image: process.env.EVALFARM_REDIS_IMAGE ?? REDIS_IMAGE,
      command: ["redis-server", ...TRANSIENT_REDIS_ARGUMENTS],
      port: REDIS_PORT,
      socketPath: address,
      logger,
    });
    return { address, stop: () => service.stop() };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(
      `A run needs Redis. Install it with: ${INSTALL_REDIS}. It could not be started in a container either: ${error.message}`,
    );
  }
}

/** Aborts when a private Redis dies. Nothing restarts it, so the run would otherwise wait for ever. */
export function watchRedis(address: string, defer: Defer): AbortSignal {
  const lost = new AbortController();
  const idle = connect(address).resume();
  idle.on("error", () => idle.destroy());
  idle.on("close", () =>
    lost.abort(new UserError("The run's private Redis ended. No result is lost: add --resume to continue.")),
  );
  defer(() => idle.destroy());
  return lost.signal;
}
