import { type Case, SPLIT_SCHEMA_VERSION } from "@evalfarm/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { seededSplit } from "./seeded-split.ts";
import { declaredSplit, requireClimbableSplit, splitFileOf } from "./splits.ts";

const cases = (count: number): Case[] =>
  Array.from({ length: count }, (_, index) => ({
    id: `set/${index}[*]`,
    input: `input ${index}`,
    fields: {},
  }));
const sizes = (split: Case[]) =>
  ["tuning", "held_out", "sealed"].map((name) => split.filter((item) => item.split === name).length);
const file = (held_out: string[], sealed?: string[]) =>
  ({ schema_version: SPLIT_SCHEMA_VERSION, held_out, sealed }) as const;

test.each([
  [400, [200, 100, 100]],
  [40, [20, 10, 10]],
  [35, [21, 14, 0]],
  [2, [1, 1, 0]],
])("%i cases split into %j", (count, expected) => {
  expect(sizes(seededSplit(cases(count), 0))).toEqual(expected);
});

test("the split follows the seed and not the order, and its file gives it back", () => {
  const split = seededSplit(cases(60), 7);
  expect(seededSplit(cases(60).reverse(), 7).reverse()).toEqual(split);
  expect(seededSplit(cases(60), 8)).not.toEqual(split);
  expect(declaredSplit(cases(60), splitFileOf(split))).toEqual(split);
});

test("duplicates and groups stay on one side, also through each other", () => {
  const row = fc.record({
    text: fc.nat(40),
    loud: fc.boolean(),
    group: fc.option(fc.nat(8).map(String), { nil: undefined, freq: 2 }),
  });
  fc.assert(
    fc.property(fc.array(row, { maxLength: 60, size: "max" }), (rows) => {
      const split = seededSplit(
        rows.map(({ text, loud, group }, index) => ({
          id: `${index}`,
          input: loud ? `TEXT ${text}!` : `text ${text}`,
          group,
          fields: {},
        })),
        1,
      );
      const related = (a: number, b: number) =>
        rows[a]!.text === rows[b]!.text ||
        (rows[a]!.group !== undefined && rows[a]!.group === rows[b]!.group);
      expect(
        split.filter((one, a) => split.some((other, b) => related(a, b) && one.split !== other.split)),
      ).toEqual([]);
    }),
    { seed: 1 },
  );
});

test("a split that contradicts itself, or cannot be climbed, is refused", () => {
  expect(() => declaredSplit(cases(3), file(["set/*"], ["set/1*"]))).toThrow("both held_out and sealed");
  expect(() => declaredSplit([{ ...cases(1)[0]!, split: "tuning" }], file(["*"]))).toThrow(
    "tuning in the case file and held_out",
  );
  expect(() => requireClimbableSplit(declaredSplit(cases(3), file(["*"]))!)).toThrow("no tuning case");
  const grouped = cases(3).map((item) => ({ ...item, group: "g" }));
  expect(() => requireClimbableSplit(declaredSplit(grouped, file(["set/0*"]))!)).toThrow(
    'Group "g" lies on two sides',
  );
});

test("each split gets its share of each answer, however rare", () => {
  const many = Array.from({ length: 200 }, (_, n) => ({
    id: `${n}`,
    input: `${n}`,
    expected: n < 8 ? "rare" : `common ${n % 4}`,
    fields: {},
  }));
  for (let seed = 0; seed < 20; seed++) {
    const rare = seededSplit(many, seed).filter(({ expected }) => expected === "rare");
    expect(
      ["tuning", "held_out", "sealed"].map((name) => rare.filter(({ split }) => split === name).length),
    ).toEqual([4, 2, 2]);
  }
});
