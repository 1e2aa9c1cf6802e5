import { expect, test } from "vitest";
import { parseGraderOutput, parseJudgeOutput } from "./command-io.ts";

test("a long reason is truncated without splitting a character", () => {
  const [reason, kept] = [`a${"🙂".repeat(3000)}`, `a${"🙂".repeat(1999)}`];
  expect(parseGraderOutput(JSON.stringify({ pass: false, reason }))?.["grader"]?.reason).toBe(kept);
  expect(parseJudgeOutput(JSON.stringify({ verdict: "fail", reason }), ["fail"])?.reason).toBe(kept);
});
