import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { sweep } from "../support/cli.ts";
import { mockProvider, modelEval, withProvider } from "../support/provider.ts";

const DEFAULT_CONCURRENCY = Math.min(32, 2 * availableParallelism());

/** The peak number of concurrent calls at a slow provider. */
async function peakOf(cases: number, flags: string[]) {
  let [open, peak] = [0, 0];
  const provider = await mockProvider(async () => {
    peak = Math.max(peak, ++open);
    await sleep(1500);
    open -= 1;
    return {};
  });
  const folder = modelEval(cases);
  await sweep(folder, ["--driver", "bubblewrap", ...flags], withProvider(folder, provider));
  expect(folder.rows().filter(({ status }) => status === "passed")).toHaveLength(cases);
  return peak;
}

test("the default concurrency rises for an app that waits on a model", async () => {
  expect(await peakOf(5 * DEFAULT_CONCURRENCY, [])).toBeGreaterThan(DEFAULT_CONCURRENCY);
});

test("an explicit concurrency is never exceeded", async () => {
  expect(await peakOf(8, ["--concurrency", "2"])).toBe(2);
});
