import fc from "fast-check";
import { expect, test } from "vitest";
import { SubstringMatcher } from "./substring-matcher.ts";

test("counts long patterns that start alike, also if they are added one at a time", () => {
  const patterns = Array.from({ length: 300 }, (_, n) => `${"template ".repeat(n % 40)}question ${n}.`);
  const matcher = new SubstringMatcher([], 4);
  for (const pattern of [...patterns, ...patterns]) matcher.add(pattern);
  const text = `${patterns[39]}${patterns[200]} ${patterns[79]?.slice(0, -1)} ${patterns[39]}`;
  expect([...matcher.countsIn(text)]).toEqual([
    [patterns[39], 2],
    [patterns[200], 1],
  ]);
});

test("finds exactly what a separate search for each pattern finds", () => {
  const word = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom("a", "b", "\uffff"), minLength, maxLength, size: "max" });
  fc.assert(
    fc.property(fc.uniqueArray(word(1, 6), { maxLength: 40, size: "max" }), word(0, 60), (patterns, text) => {
      expect(new SubstringMatcher(patterns).foundIn(text)).toEqual(
        new Set(patterns.filter((pattern) => text.includes(pattern))),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});
