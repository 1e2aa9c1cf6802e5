import { expect, test } from "vitest";
import { ResourcePool } from "./resource-pool.ts";

function worker() {
  const pool = new ResourcePool({ slots: 2, memory: 100, cpus: 2, calls: 0 });
  const acquire = (memory: number, slots = 1) => {
    const controller = new AbortController();
    return Object.assign(pool.acquire({ slots, memory, cpus: 0, calls: 0 }, controller.signal), {
      controller,
    });
  };
  return { pool, acquire };
}

const areGranted = (all) => all.map(({ grantedAt }) => grantedAt !== null);

test("permits are granted in order, and a small job does not overtake a large one", () => {
  const { pool, acquire } = worker();
  const all = [acquire(60), acquire(60), acquire(10), acquire(0, 0)];
  expect(areGranted(all)).toEqual([true, false, false, true]);
  pool.release(all[0]!);
  expect(areGranted(all)).toEqual([true, true, true, true]);
  expect(pool.reserved).toEqual({ slots: 2, memory: 70, cpus: 0, calls: 0 });
});

test("a job that is aborted while it waits gets no permit, and releases no resources", async () => {
  const { pool, acquire } = worker();
  const all = [acquire(100), acquire(100), acquire(100)];
  all[1]!.controller.abort(new Error("cancelled"));
  pool.release(all[0]!);
  await expect(all[1]!.granted).rejects.toThrow("cancelled");
  pool.release(all[1]!);
  expect(areGranted(all)).toEqual([true, false, true]);
  expect(pool.reserved.memory).toBe(100);
});
