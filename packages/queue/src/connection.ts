import { UserError, messageOf } from "@evalfarm/util";
import { Redis } from "ioredis";
import type { Logger } from "pino";

/** Each worker has a queue of its own: the coordinator has already chosen who runs what. */
export function queueNameOf(worker: string): string {
  return `evalfarm-${worker}`;
}

/**
 * Fails at once if Redis is down. Once connected, it reconnects for as long as that takes.
 * @param address a `redis://` or `rediss://` URL, or the path of a socket.
 */
export async function connect(address: string, logger: Logger): Promise<Redis> {
  if (/^rediss?:/i.test(address) && !URL.canParse(address)) {
    throw new UserError("Redis's address is not a URL. Percent-encode any /, # or ? in its password.");
  }
  const redis = new Redis(address, { lazyConnect: true, maxRetriesPerRequest: null, disconnectTimeout: 0 });
  let cause: unknown;
  redis.on("error", (error: Error) => {
    cause = error;
    logger.warn({ reason: error.message }, "Redis is not reachable");
  });
  try {
    await redis.connect();
    return redis;
  } catch (error) {
    redis.disconnect();
    throw new UserError(
      `Cannot connect to Redis (${messageOf(cause ?? error)}). Start it, or correct its address or password.`,
    );
  }
}
