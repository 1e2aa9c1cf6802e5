import fc from "fast-check";
import { expect, test } from "vitest";
import { SubstringMatcher } from "./substring-matcher.ts";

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
