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

test("about half is for tuning, and half of the rest is sealed from 40 cases on", () => {
  const [tuning = 0, heldOut = 0, sealed = 0] = sizes(seededSplit(cases(4000), 0));
  // Three standard deviations.
  expect(Math.abs(tuning - 2000)).toBeLessThan(95);
  expect(sealed - heldOut).toBeOneOf([0, 1]);
  expect(sizes(seededSplit(cases(40), 0))[2]).toBeGreaterThan(0);
  expect(sizes(seededSplit(cases(39), 0))[2]).toBe(0);
});

test("two cases are split one and one", () => {
  for (let seed = 0; seed < 20; seed++) expect(sizes(seededSplit(cases(2), seed))).toEqual([1, 1, 0]);
});

test.each([
  [8, 3],
  [12, 4],
  [20, 6],
  [39, 6],
])("of %i cases, every seed leaves at least %i on each side", (count, least) => {
  const smaller = Array.from({ length: 300 }, (_, seed) =>
    Math.min(...sizes(seededSplit(cases(count), seed)).slice(0, 2)),
  );
  expect(Math.min(...smaller)).toBeGreaterThanOrEqual(least);
});

test("cases that have been seen are for tuning, and others are held out in their place", () => {
  const seen = seededSplit(cases(12), 0).filter(({ split }) => split === "held_out");
  const split = seededSplit(cases(12), 0, ".", new Set(seen.map(({ id }) => id)));
  expect(split.filter(({ id }) => seen.some((item) => item.id === id)).map((item) => item.split)).toEqual(
    seen.map(() => "tuning"),
  );
  expect(sizes(split)).toEqual([8, 4, 0]);
});

test("adding, removing, reordering and renumbering cases moves none into or out of tuning", () => {
  const inputs = fc.shuffledSubarray(
    cases(90).map(({ input }) => input),
    { minLength: 25 },
  );
  const tuningIn = (rows: Case["input"][], seed: number) =>
    seededSplit(
      rows.map((input, index) => ({ id: `${index}`, input, fields: {} })),
      seed,
    )
      .filter(({ split }) => split === "tuning")
      .map(({ input }) => input);
  fc.assert(
    fc.property(inputs, inputs, fc.nat(), (before, after, seed) => {
      expect(new Set(tuningIn(after, seed).filter((input) => before.includes(input)))).toEqual(
        new Set(tuningIn(before, seed).filter((input) => after.includes(input))),
      );
    }),
    { seed: 1 },
  );
});

test("cases with one instruction are drawn by their folders, wherever the project is", () => {
  const splitsIn = (home: string) =>
    seededSplit(
      cases(30).map((item, index) => ({ ...item, input: "Fix it", files: `${home}/${index}` })),
      0,
      home,
    ).map(({ split }) => split);
  expect(splitsIn("/a")).toEqual(splitsIn("/b/c"));
  expect(splitsIn("/a").filter((split) => split === "held_out").length).toBeGreaterThan(5);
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
    'Group "g" is on two sides',
  );
});
