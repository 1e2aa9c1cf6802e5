import type { Case, GraderSpec } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { combineVerdicts } from "./combine.ts";
import type { GraderJobs } from "./core/grader.ts";
import { attemptWith, gradeOutput, graderSpec } from "./grade.test-support.ts";
import { RunGraders } from "./grading.ts";

const SPECS = [
  graderSpec("contains", { name: "has", column: "must" }),
  graderSpec("contains", { name: "lacks", column: "never", negate: true }),
];

async function checksOf(item: Partial<Case>, output: string, specs: GraderSpec[] = SPECS) {
  const prepared = await new RunGraders(specs).prepare({ id: "c", input: "q", fields: {}, ...item });
  const given = prepared.map(async ({ spec, grader, grade }) => ({
    spec,
    check: grader.name,
    verdict: await grade(attemptWith(output), {} as GraderJobs),
  }));
  return combineVerdicts(await Promise.all(given), specs).checks;
}

test("each grader reads its own column, and skips a case that has nothing there", async () => {
  expect(await checksOf({ expected: "z", fields: { must: "a", never: "b" } }, "a")).toEqual({
    has: { pass: true },
    lacks: { pass: true },
  });
  // A case's own check is the first grader's, even where that one skips it.
  expect(await checksOf({ check: "exact", fields: { never: "b" } }, "ab")).toEqual({
    lacks: { pass: false, reason: 'the output passes "contains", and must not' },
  });
  await expect(checksOf({ fields: { must: null } }, "a")).rejects.toThrow(/"c" has nothing in any grader's/);
});

test("negation follows the threshold, and leaves an unassessed check so", () => {
  const spec = graderSpec("f1", { threshold: 0.75, negate: true });
  const verdict = { checks: { near: { score: 0.75 }, far: { score: 0.5 }, none: { pass: null } } };
  expect(combineVerdicts([{ spec, check: "f1", verdict }], [spec]).checks).toMatchObject({
    near: { pass: false, score: 0.25 },
    far: { pass: true, score: 0.5 },
    none: { pass: null },
  });
});

test("every pattern of a list must match", async () => {
  const passes = async (output: string) =>
    (await gradeOutput("regex", output, { expected: ["a", "b"] }))?.pass;
  expect([await passes("b a"), await passes("a")]).toEqual([true, false]);
});
