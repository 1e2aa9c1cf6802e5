import type { Case } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { sampleCases } from "./sample.ts";

const sorted = (answerOf: (index: number) => string): Case[] =>
  Array.from({ length: 200 }, (_, index) => ({
    id: `${index}`,
    input: index,
    expected: answerOf(index),
    fields: {},
  }));
const LABELLED = sorted((index) => (index < 120 ? "a" : index < 180 ? "b" : "c"));

test("a sample of a sorted file has each answer's share", () => {
  for (let seed = 0; seed < 20; seed++) {
    const answers = sampleCases(LABELLED, 20, seed).map(({ expected }) => expected as string);
    expect(answers.join("")).toBe(`${"a".repeat(12)}${"b".repeat(6)}cc`);
  }
});

test("a larger sample contains a smaller one, whatever the order of the file", () => {
  for (let size = 1; size < 40; size++) {
    expect(sampleCases(LABELLED.toReversed(), size + 1, 0)).toEqual(
      expect.arrayContaining([...sampleCases(LABELLED, size, 0)]),
    );
  }
});

test("where no answer recurs, a sample comes from all over the file", () => {
  const sample = sampleCases(sorted(String), 40, 0);
  expect(new Set(sample.map(({ id }) => Math.floor(Number(id) / 50))).size).toBe(4);
});
