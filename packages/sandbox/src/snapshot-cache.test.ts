import pino from "pino";
import { expect, test } from "vitest";
import { SnapshotCache } from "./snapshot-cache.ts";
import { snapshotOf } from "./memory-snapshot.ts";

const { signal } = new AbortController();

function newCache() {
  const stored = new Set<string>();
  let fills = 0;
  const store = {
    fill: async () => (stored.add(String((fills += 1))), String(fills)),
    has: async (location: string) => stored.has(location),
    remove: async (location: string) => void stored.delete(location),
  };
  const cache = new SnapshotCache(store, pino({ enabled: false }));
  const use = (name: string) =>
    cache.use(signal, async (acquire) => (await acquire(snapshotOf({ name }))).location);
  return { cache, stored, use };
}

test("evicts the least recently used, and never one in use", async () => {
  const { cache, stored, use } = newCache();
  await cache.use(signal, async (acquire) => {
    const inUse = await acquire(snapshotOf({ name: "inUse" }));
    const [favourite, once] = [await use("favourite"), await use("once")];
    for (let index = 0; index < 100; index += 1) {
      await use(String(index));
      expect(await use("favourite")).toBe(favourite);
    }
    expect([stored.size, stored.has(inUse.location), stored.has(once)]).toEqual([33, true, false]);
  });
});

test("a failed load fails only the job that began it", async () => {
  const { cache, use } = newCache();
  const failing = { ...snapshotOf({ name: "a" }), load: () => Promise.reject(new Error("offline")) };
  const [first, joined] = [cache.use(signal, (acquire) => acquire(failing)), use("a")];
  await expect(first).rejects.toThrow("offline");
  expect(await joined).toBe("1");
});

test("can be aborted and closed while a load hangs", async () => {
  const { cache } = newCache();
  const hanging = { ...snapshotOf({}), load: () => new Promise<never>(() => {}) };
  await expect(cache.use(AbortSignal.timeout(1), (acquire) => acquire(hanging))).rejects.toThrow("timeout");
  await cache.close();
});
