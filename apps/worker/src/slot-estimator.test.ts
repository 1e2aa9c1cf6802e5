import { expect, test } from "vitest";
import { SlotEstimator } from "./slot-estimator.ts";

test.each([
  ["wait on a model", { model_ms: 990 }, 16],
  ["wait on one half of the time", { model_ms: 500 }, 8],
  ["wait on the limiter", { limiter_ms: 990 }, 4],
  ["compute", {}, 4],
])("of jobs that %s, a worker with 4 slots and room for 16 runs as many as fit", (_, waits, expected) => {
  const estimator = new SlotEstimator();
  const jobsAfter = (times: object) => {
    for (let n = 0; n < 60; n++) {
      estimator.record({ id: "", duration_ms: 1000, model_ms: 0, limiter_ms: 0, ...times });
    }
    return Math.round(4 / estimator.slotsPerJob(4 / 16));
  };
  expect([jobsAfter(waits), jobsAfter({})]).toEqual([expected, 4]);
});
