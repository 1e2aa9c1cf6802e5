import fc from "fast-check";
import { expect, test } from "vitest";
import { fold } from "./fold.ts";

const ESCAPES = [
  (code: number) => String.fromCodePoint(code),
  (code: number) => `&#${code};`,
  (code: number) => `&#x${code.toString(16)};`,
  (code: number) => `\\u{${code.toString(16)}}`,
  (code: number) => `\\\\U${code.toString(16).padStart(8, "0")}`,
];

test("a text folds alike however each of its characters is escaped", () => {
  const character = fc
    .string({ unit: "binary", minLength: 1, maxLength: 1 })
    .filter((each) => !/[\\&]/.test(each));
  const letter = fc.constantFrom(..."anrtuxé9 ".split(""));
  const property = fc.property(
    fc.array(fc.tuple(fc.oneof(character, letter), fc.constantFrom(...ESCAPES))),
    (drawn) => {
      const escaped = drawn.map(([each, escape]) => escape(each.codePointAt(0)!)).join("");
      expect(fold(escaped)).toBe(fold(drawn.map(([each]) => each).join("")));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a long text folds as its parts do", () => {
  fc.assert(
    fc.property(fc.string({ unit: "grapheme" }), (drawn) => {
      const part = `${drawn.replace(/[\\&]/g, "")} a-Z_09 `;
      expect(fold(part.repeat(200))).toBe(fold(part).repeat(200));
    }),
    { seed: 1 },
  );
});
