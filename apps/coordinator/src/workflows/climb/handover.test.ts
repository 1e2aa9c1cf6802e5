import { expect, test } from "vitest";
import { historyOf } from "./handover.ts";

test("a long climb's history has its latest steps, and the earlier ones that won their race", async () => {
  const steps = Array.from({ length: 1000 }, (_, at) => ({
    iteration: at + 1,
    candidate: 1,
    tuning_delta: 0,
    ...(at === 6 ? { decision: "keep", held_out: {} } : { decision: "rollback_no_gain", held_out: null }),
  }));
  const climb = {
    run: { state: { files: {} } },
    spec: { objective: "quality" },
    report: { steps },
    splits: [],
  };
  const iterations = (await historyOf(climb as never)).map(({ iteration }) => iteration);
  expect(iterations).toEqual([7, ...steps.slice(-50).map(({ iteration }) => iteration)]);
});
