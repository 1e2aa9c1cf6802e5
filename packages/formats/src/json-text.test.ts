import fc from "fast-check";
import { expect, test } from "vitest";
import { rewriteNumbers } from "./json-text.ts";

const quoted = (spelling: string) => `"${spelling}"`;

test("every number is rewritten, and nothing inside a string", () => {
  const text = fc.string({ unit: fc.constantFrom('"', "\\", "1", "-", "e", "NaN", ",") });
  const number = fc.double({ noNaN: true, noDefaultInfinity: true });
  const property = fc.property(fc.array(fc.dictionary(text, fc.oneof(text, number))), (rows) => {
    expect(rewriteNumbers(JSON.stringify(rows), quoted)).toBe(
      JSON.stringify(rows, (_, value) => (typeof value === "number" ? JSON.stringify(value) : value)),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("many numbers keep their order", () => {
  const numbers = [...Array(12_345).keys()];
  expect(JSON.parse(rewriteNumbers(JSON.stringify(numbers), quoted))).toEqual(numbers.map(String));
});
