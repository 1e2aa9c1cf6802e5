import fc from "fast-check";
import { expect, test } from "vitest";
import { endOfString, excessInJson } from "./json-scan.ts";
import { parseJson, parseOwnJson } from "./json.ts";
import { LIMITS } from "./limits.ts";
import { PARSED_BYTES } from "./parsed-size.ts";

const text = fc.string({ unit: fc.constantFrom(...'"\\[]{},:a\n'.split("")) });
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(text, fc.integer(), fc.array(tie("value")), fc.dictionary(text, tie("value"))),
}));
/** A short text is never scanned. */
const PADDING = " ".repeat(10_000);

function widthsIn(json: unknown): number[] {
  if (typeof json !== "object" || json === null) return [];
  return [Object.keys(json).length, ...Object.values(json).flatMap(widthsIn)];
}

test("a text is refused exactly at its limits, whatever its strings hold", () => {
  const property = fc.property(value, fc.nat(1), (inner, indent) => {
    const json = JSON.stringify([inner, 0], null, indent) + PADDING;
    const widths = widthsIn([inner, 0]);
    const entries = Math.max(...widths);
    const parsedBytes = widths.reduce(
      (sum, width) => sum + PARSED_BYTES.container + PARSED_BYTES.value * Math.max(0, width - 1),
      0,
    );
    expect(excessInJson(json, { entries, parsedBytes })).toBeNull();
    expect(excessInJson(json, { entries: entries - 1, parsedBytes })).toBe("wide");
    expect(excessInJson(json, { entries, parsedBytes: parsedBytes - 1 })).toBe("large");
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a string ends at its own quote, or with a text that is cut off", () => {
  const property = fc.property(text, text, text, (before, content, after) => {
    const written = before + JSON.stringify(content);
    expect(endOfString(written + after, before.length)).toBe(written.length);
    expect(endOfString(written.slice(0, -1), before.length)).toBe(written.length - 1);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("the most cases that a file may have pass, with twenty fields each", () => {
  expect(
    excessInJson(
      `[${Array(LIMITS.cases)
        .fill(`{${",".repeat(19)}}`)
        .join()}]`,
    ),
  ).toBeNull();
});

test("a run folder's own documents may be wider than other JSON", () => {
  const wide = `[${"0,".repeat(LIMITS.entries)}0]`;
  expect(parseJson(wide)).toBeUndefined();
  expect(parseOwnJson(wide)).toHaveLength(LIMITS.entries + 1);
});
