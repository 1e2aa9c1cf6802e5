import { setTimeout as sleep } from "node:timers/promises";
import { UserError, messageOf } from "@evalfarm/util";
import { Redis, type RedisOptions } from "ioredis";
import type { Logger } from "pino";

const CLOSE_TIMEOUT_MS = 2000;
const SENTINEL_PORT = 26379;
const SENTINEL_URL = /^redis(s?)\+sentinel:\/\/(?:([^/]*)@)?([^/@]+)\/([^/?]+)(?:\/(\d+))?(?:\?(.*))?$/i;
const BAD_URL = "Redis's address is not a URL. Percent-encode any /, # or ? in its password.";

function parseUrl(address: string): URL {
  const url = URL.parse(address);
  if (!url) throw new UserError(BAD_URL);
  return url;
}

function sentinelOptions(address: string): RedisOptions {
  const [, secure, login = "", hosts, name = "", db = 0, query] = SENTINEL_URL.exec(address) ?? [];
  if (!hosts) {
    throw new UserError("Give Sentinel's address as redis+sentinel://:PASSWORD@HOST:PORT,HOST:PORT/MASTER.");
  }
  const { username, password } = parseUrl(`redis://${login}@localhost`);
  const parameters = new URLSearchParams(query?.replaceAll("+", "%2B"));
  return {
    sentinels: hosts.split(",").map((host) => {
      const { hostname, port } = parseUrl(`redis://${host}`);
      return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || SENTINEL_PORT) };
    }),
    name: decodeURIComponent(name),
    db: Number(db),
    username: decodeURIComponent(username),
    password: decodeURIComponent(password),
    sentinelUsername: parameters.get("sentinel_username") ?? undefined,
    sentinelPassword: parameters.get("sentinel_password") ?? undefined,
    // A master that hangs closes no connection, so listen for the sentinels' own word of a failover.
    failoverDetector: true,
    ...(secure && { tls: {}, sentinelTLS: {}, enableTLSForSentinelMode: true }),
  };
}

/** Why a server with this `INFO` would accept connections and then hang a farm or lose its jobs. */
function unfitness(info: string): string | null {
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S*)`, "m").exec(info)?.[1];
  const mode = field("(?:redis|server)_mode");
  if (mode === "sentinel") return "is a sentinel. Give its address as redis+sentinel://HOST:PORT/MASTER";
  if (mode === "cluster") {
    return "is part of a cluster, which evalfarm cannot use. Use one server, or Sentinel";
  }
  if (field("role") === "slave") return "is a replica. Give the address of its master, or use Sentinel";
  const policy = field("maxmemory_policy") ?? "noeviction";
  return policy !== "noeviction" && field("maxmemory") !== "0"
    ? `evicts keys (${policy}), which would lose jobs. Set its maxmemory-policy to noeviction`
    : null;
}

/** Writes the commands of one turn of the event loop together, since each write costs both ends a system call. */
function corkWrites(redis: Redis): void {
  const send = redis.sendCommand.bind(redis);
  redis.sendCommand = (...args) => {
    const { stream, status } = redis;
    if (status === "ready" && stream.writableCorked === 0) {
      stream.cork();
      setImmediate(() => stream.uncork());
    }
    return send(...args);
  };
}

/**
 * Fails at once if Redis is down or unfit. Once connected, it reconnects for as long as that takes.
 * @param address a `redis://`, `rediss://`, `redis+sentinel://` or `rediss+sentinel://` URL, or the path of a socket.
 */
export async function connectRedis(address: string, logger: Logger): Promise<Redis> {
  let hasConnected = false;
  const options: RedisOptions = {
    lazyConnect: true,
    maxRetriesPerRequest: null,
    disconnectTimeout: 0,
    sentinelRetryStrategy: (tries) => (hasConnected ? Math.min(100 * tries, 1000) : null),
    // A master that has become a replica: find the new one, and send the command again.
    reconnectOnError: ({ message }) => message.includes("READONLY") && 2,
  };
  if (/^rediss?:/i.test(address)) parseUrl(address);
  const redis = /^rediss?\+sentinel:/i.test(address)
    ? new Redis({ ...options, ...sentinelOptions(address) })
    : new Redis(address, options);
  corkWrites(redis);
  let cause: unknown;
  redis.on("error", (error: Error) => {
    cause = error;
    logger.warn({ reason: error.message }, "Redis is not reachable");
  });
  try {
    await redis.connect();
    const problem = unfitness(await redis.info());
    if (problem) throw new UserError(`The Redis at that address ${problem}.`);
    hasConnected = true;
    return redis;
  } catch (error) {
    redis.disconnect();
    if (error instanceof UserError) throw error;
    throw new UserError(
      `Cannot connect to Redis (${messageOf(cause ?? error)}). Start it, or correct its address or password.`,
    );
  }
}

/** Disconnects once `work` has been sent, which a Redis that is down or hangs must not hold up. */
export async function disconnectAfter(redis: Redis, work: Promise<unknown>): Promise<void> {
  if (redis.status === "ready") await Promise.race([work, sleep(CLOSE_TIMEOUT_MS, null, { ref: false })]);
  redis.disconnect();
}
