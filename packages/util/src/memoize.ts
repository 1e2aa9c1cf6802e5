import { LRUCache } from "lru-cache";

/** Caches the results of a slow, pure function for its most recent keys. */
export function memoize<Value>(compute: (key: string) => Value): (key: string) => Value {
  // Boxed, since the cache cannot hold null or undefined.
  const cache = new LRUCache<string, [Value]>({ max: 1000, memoMethod: (key) => [compute(key)] });
  return (key) => cache.memo(key)[0];
}
