import type { Case, Split } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { inheritSplit, splitHistory } from "./split-history.ts";

const item = (id: string, input: string, split: Split, group?: string): Case => ({
  id,
  input,
  split,
  group,
  fields: {},
});
const FIRST = [
  item("1", "red", "tuning", "warm"),
  item("2", "green", "held_out"),
  item("3", "blue", "sealed"),
];
const splitsOf = ({ cases }: { cases: Case[] }) => cases.map(({ split }) => split);

test("a case keeps its split when a new row shifts every id", () => {
  const shifted = ["black", "Red!", "green", "blue"].map((input, at) => item(`${at + 1}`, input, "sealed"));
  expect(splitsOf(inheritSplit(shifted, splitHistory([], FIRST), []))).toEqual([
    "tuning",
    "tuning",
    "held_out",
    "sealed",
  ]);
});

test("a case that one climb left out is remembered by the next", () => {
  const memory = splitHistory(splitHistory([], FIRST), FIRST.slice(1));
  expect(inheritSplit([item("1", "red", "sealed")], memory, [])).toMatchObject({
    cases: [{ split: "tuning" }],
    notices: [],
  });
});

test("a reworded case is known by its id, and a new one follows its group or is reported", () => {
  const later = [
    item("1", "crimson", "sealed", "warm"),
    item("4", "orange", "sealed", "warm"),
    item("5", "grey", "sealed"),
  ];
  const inherited = inheritSplit(later, splitHistory([], FIRST), []);
  expect(splitsOf(inherited)).toEqual(["tuning", "tuning", "sealed"]);
  expect(inherited.notices).toEqual([expect.stringContaining("1 case of these 3")]);
});

test("a case that both climbs leave out is not reported as new", () => {
  expect(inheritSplit(FIRST, splitHistory([], FIRST.slice(1)), ["1"]).notices).toEqual([]);
});
