import type { Case } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { fold } from "../text/fold.ts";
import { LeakDetector } from "./leak-detector.ts";

const CASES: Case[] = [
  { id: "t", split: "tuning", input: "Where is my new card, please?", fields: {} },
  { id: "part", split: "held_out", input: "Where is my new card", fields: {} },
  {
    id: "own",
    split: "sealed",
    input: "How do I close my account?",
    expected: "Write to your branch.",
    fields: {},
  },
];

test.each([
  ["Nothing of the kind is in here.", []],
  ["Where is my new card, please?", []],
  ["Where is my new card", []],
  ["Q: how do I close my account", ["input"]],
  ["A: write to your branch", ["expected"]],
])("the first search of %j already knows which texts a tuning case excuses", (text, roles) => {
  const leaks = roles.map((role) => ({ case_id: "own", split: "sealed", role }));
  expect(new LeakDetector(CASES, 12).unseenInFolded(fold(text))).toEqual(leaks);
  expect(new LeakDetector(CASES, 12).mentionsUnseen(text)).toBe(leaks.length > 0);
});

test.each([
  ["has text of its own", ["How do I close my account?", "How do I close my account? Now."], true],
  ["shares its first text, but not another", ["Short", "Tiny", "Where is my new card, please?"], true],
  ["has only short or shared text", ["Short", "Tiny"], false],
])("knows whether there is anything to search for if the unseen split %s", (_, inputs, canSearch) => {
  const expected = "Write to your branch, and enclose the form that you got.";
  const cases = inputs.map((input, n): Case => ({
    id: `${n}`,
    split: "held_out",
    input,
    expected,
    fields: {},
  }));
  expect(new LeakDetector(cases, 12).canSearch).toBe(canSearch);
  expect(new LeakDetector(cases, 12).searchableUnseenCases > 0).toBe(canSearch);
});
