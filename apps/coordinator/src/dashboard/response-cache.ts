import { LRUCache } from "lru-cache";

/** Cache a response for this multiple of the time that it took to compute. */
const TTL_FACTOR = 10;

export type ResponseCache<Value> = (key: string, compute: () => Promise<Value> | Value) => Promise<Value>;

/** Shares costly responses among polling clients, so that watching a large run takes little of the coordinator's time. */
export function responseCache<Value>(): ResponseCache<Value> {
  const cache = new LRUCache<string, Promise<Value>>({ ttl: 1, ttlAutopurge: true });
  return (key, compute) => {
    const cached = cache.get(key);
    if (cached) return cached;
    const start = performance.now();
    const response: Promise<Value> = new Promise<Value>((resolve) => resolve(compute())).finally(() =>
      cache.set(key, response, { ttl: Math.ceil(TTL_FACTOR * (performance.now() - start)) }),
    );
    // A ttl of 0 means no expiry, for as long as the response is pending.
    cache.set(key, response, { ttl: 0 });
    return response;
  };
}
