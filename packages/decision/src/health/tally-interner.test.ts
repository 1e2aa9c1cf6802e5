import { expect, test } from "vitest";
import { attemptOf } from "../climb/scripted.test-support.ts";
import { type CaseTally, tallyCase } from "../scores/tally.ts";
import { TallyInterner } from "./tally-interner.ts";

function tallyOf(id: string, word: string, cost: number | null): CaseTally {
  return tallyCase(
    { id },
    word.split("").map((letter) => attemptOf(id, letter, cost)),
  );
}

test("cases with equal results share their counts, and keep their own id and cost", () => {
  const interner = new TallyInterner();
  const first = interner.intern(tallyOf("a", "pf", 1));
  const second = interner.intern(tallyOf("b", "pf", 2));
  expect(second.checks).toBe(first.checks);
  expect(second).toMatchObject({ id: "b", costUsd: 4, score: 0.5 });
  expect(second).not.toHaveProperty("durations");
});

test("cases with different results never share counts", () => {
  const interner = new TallyInterner();
  for (const word of ["p", "f", "c", "e", "s", "pf", "pc", "pp", "pe"]) {
    for (const cost of [null, 1]) {
      const tally = tallyOf(word, word, cost);
      expect(tally).toMatchObject({ ...interner.intern(tally) });
    }
  }
});
