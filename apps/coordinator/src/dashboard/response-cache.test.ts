import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { responseCache } from "./response-cache.ts";

test("requests share a response while it is pending and just after, and a later one computes it again", async () => {
  const cached = responseCache<number>();
  let computed = 0;
  const get = (key: string) => cached(key, () => sleep(20, (computed += 1)));
  expect(await Promise.all([get("a"), sleep(10).then(() => get("a")), get("b")])).toEqual([1, 1, 2]);
  expect(await get("b")).toBe(2);
  await vi.waitFor(async () => expect(await get("a")).toBe(3), 60_000);
});
