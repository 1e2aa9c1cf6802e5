import { expect, test } from "vitest";
import { excerpt } from "../health/finding.ts";
import { attemptOf } from "./scripted.test-support.ts";
import { fixableFailure } from "./tuning-failures.ts";

const ODD_EMOJI = `a${"🙂".repeat(20_000)}b`;

test("a long output is truncated for the proposer without splitting a character", () => {
  const failure = fixableFailure({
    item: { id: "c", input: "", fields: {} },
    attempts: [{ ...attemptOf("c", "f"), output: ODD_EMOJI }],
    categoryOf: () => "consistent_failure",
  });
  expect(failure).toMatchObject({ outputs: [`a${"🙂".repeat(9999)}… [cut]`] });
});

test("a finding's excerpt splits no character at either cut", () => {
  expect(excerpt(ODD_EMOJI, 8)).toBe("a🙂 … 🙂b");
});
