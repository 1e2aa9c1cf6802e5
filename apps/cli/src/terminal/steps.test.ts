import { BASELINE, type RunState, stepSchema } from "@evalfarm/protocol";
import { climbReport } from "@evalfarm/ui";
import { expect, test, vi } from "vitest";
import { Output } from "./output.ts";
import { printSteps } from "./steps.ts";

const RATE = { cases: 4, pass_rate: 0.5, interval_95: [0, 1] };
const CHANGE = {
  ...RATE,
  baseline: RATE,
  delta: 0,
  delta_interval_95: [0, 0],
  rose: 0,
  fell: 0,
  p_value: 1,
  p_rise: 1,
  p_fall: 1,
};
const STALL = { categories: {}, tuning_headroom: 0.5, headroom_below_noise: false };

/** Every hundredth step is kept, and the others lose their race. */
const STEPS = Array.from({ length: 1000 }, (_, at) => {
  const iteration = at + 1;
  const outcome =
    iteration % 100 === 0
      ? { decision: "keep", attempts: 50, held_out: CHANGE, held_out_delta: 0 }
      : { decision: "rollback_no_gain", attempts: 4, dropped_after: 1, stall: at % 2 ? STALL : null };
  return stepSchema.parse({
    iteration,
    reason: "",
    repeats: 1,
    measurement: "m",
    tuning: CHANGE,
    tuning_delta: 0,
    ...outcome,
  });
});

function linesOf(print: (output: Output) => void) {
  const [output, lines] = [new Output({}), [] as string[]];
  vi.spyOn(output, "result").mockImplementation((text) =>
    lines.push(typeof text === "string" ? text : text(null)),
  );
  print(output);
  return lines;
}

test("a long climb's lost races share lines, which are the same if its steps arrive one by one", () => {
  const steps = STEPS.slice(0, -1);
  const lines = linesOf((output) => printSteps(steps, output));

  expect(lines).toHaveLength(49);
  expect(lines.filter((line) => line.includes("stalled"))).toEqual([
    "2. rollback_no_gain (tuning +0.0 pp on 4 cases) — dropped after 4 attempts — stalled",
  ]);
  expect(lines.slice(20, 23)).toEqual([
    "21 to 70. 50 lost the race in 200 attempts",
    "71 to 99. 29 lost the race in 116 attempts",
    "100. keep (tuning +0.0 pp, held out +0.0 pp)",
  ]);
  const live = linesOf((output) => {
    let at = 0;
    for (let count = 0; count <= steps.length; count++) {
      at = printSteps(steps.slice(0, count), output, at, count === steps.length);
    }
  });
  expect(live).toEqual(lines);
});

test("a long climb's summary lists the steps that got past their race, and accounts for every attempt", () => {
  const climb = { steps: STEPS, kept: [{ name: BASELINE }], noise: null, final: null, attempts: 5000 };
  const state = { status: "running", climb, notices: [], spend: null } as unknown as RunState;
  const [outcomes, steps] = climbReport(state).tables;

  expect(outcomes?.rows).toEqual([
    ["lost the race", "990", "3,960"],
    ["keep", "10", "500"],
    ["baseline, remeasuring, final test", "", "540"],
  ]);
  expect(steps?.rows).toHaveLength(10);
  expect(steps?.rows[1]?.slice(0, 2)).toEqual(["200", "step 100"]);
  expect(steps?.footer).toBe("Not listed: 990 lost the race.");
});
