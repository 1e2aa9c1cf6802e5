import fc from "fast-check";
import { expect, test } from "vitest";
import { fillPlaceholders, placeholdersIn } from "./placeholders.ts";

test.each([
  ["--model={model}", "--model=small"],
  ["{{model}}", "{model}"],
  ["{{{model}}}", "{small}"],
  ['{"a": {"b": 1}}', '{"a": {"b": 1}}'],
  ["{tricky}", "{model} $&"],
])("%s is filled as %s", (argument, filled) => {
  expect(fillPlaceholders([argument], { model: "small", tricky: "{model} $&" })).toEqual([filled]);
});

test("only names in single braces are placeholders", () => {
  expect(placeholdersIn(["{a}{{b}}", "{}", "{c d}", "x{top-p}"])).toEqual(new Set(["a", "top-p"]));
});

test("an inherited property does not fill a placeholder", () => {
  expect(() => fillPlaceholders(["{constructor}"], {})).toThrow("{constructor}");
});

test("text with its braces doubled stays text, around any placeholder", () => {
  const part = fc.string({ unit: fc.constantFrom("a", "-", " ", "$&") });
  const text = fc
    .array(
      fc.oneof(
        part,
        part.map((inner) => `{${inner}}`),
      ),
    )
    .map((parts) => parts.join(""));
  const property = fc.property(text, text, text, (before, value, after) => {
    const argument = [before, after].map((side) => side.replace(/[{}]/g, "$&$&")).join("{key}");
    expect(placeholdersIn([argument])).toEqual(new Set(["key"]));
    expect(fillPlaceholders([argument], { key: value })).toEqual([before + value + after]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
