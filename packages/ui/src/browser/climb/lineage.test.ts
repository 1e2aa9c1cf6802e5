import { stepSchema, versionOf } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { withParents } from "../../climb-steps.ts";
import { type Fork, lineageOf } from "./lineage.ts";

function drawn(steps: [decision: string, parent?: string][]) {
  const parsed = withParents(
    steps.map(([decision, parent], at) =>
      stepSchema.parse({ iteration: at + 1, decision, parent, reason: "", repeats: 1 }),
    ),
  );
  const draw = (line: Fork<(typeof parsed)[number]>[]): string =>
    line
      .map(({ step, leaves, branches }) => {
        const sides = [...leaves.map(versionOf), ...branches.map(draw)];
        return `${step ? versionOf(step) : "baseline"}${sides.length > 0 ? `(${sides.join(", ")})` : ""}`;
      })
      .join(" > ");
  return draw(lineageOf(parsed));
}

test("steps that record no parent were built on the kept version", () => {
  expect(drawn([["no_change"], ["keep"], ["rollback_overfit"], ["keep"], ["no_change"]])).toBe(
    "baseline(01) > 02(03) > 04(05)",
  );
});

test("the trunk leads to the kept version, through a variant that fell short and past one that was kept", () => {
  expect(
    drawn([
      ["keep"],
      ["rollback_regression", "00-baseline"],
      ["keep", "01"],
      ["narrows_gap", "02"],
      ["keep", "04"],
      ["rollback_regression", "05"],
      ["narrows_gap", "06"],
    ]),
  ).toBe("baseline(01 > 03) > 02 > 04 > 05(06(07))");
});
