import { expect, test } from "vitest";
import { readRuling, readVerdict } from "./command.ts";

test("a long reason is cut between characters", () => {
  const [reason, kept] = [`a${"🙂".repeat(3000)}`, `a${"🙂".repeat(1999)}`];
  expect(readVerdict(JSON.stringify({ pass: false, reason }))?.["grader"]?.reason).toBe(kept);
  expect(readRuling({ verdict: "fail", reason }, ["fail"])?.reason).toBe(kept);
});
