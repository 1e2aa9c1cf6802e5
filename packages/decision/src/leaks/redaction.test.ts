import fc from "fast-check";
import { expect, test } from "vitest";
import { withoutTemplates } from "./redaction.ts";

/** What a text shares with those a tenth of the list away, once it is sorted. */
function sharedStart(text: string, texts: string[]) {
  const sorted = texts.toSorted();
  const reach = Math.min(Math.max(2, Math.ceil(texts.length / 10)), Math.floor(texts.length / 2));
  const lengths = [-reach, reach].map((offset) => {
    const other = sorted[sorted.indexOf(text) + offset] ?? "";
    return `${text}$`.split("").findIndex((unit, at) => unit !== other[at]);
  });
  return Math.max(...lengths);
}

test("strips the start and end that an input shares with many others", () => {
  const reversed = (text: string) => text.split("").reverse().join("");
  const word = fc.string({ unit: fc.constantFrom("A", "A", "B", "C"), maxLength: 8 });
  fc.assert(
    fc.property(fc.uniqueArray(word, { maxLength: 60, size: "max" }), (texts) => {
      const cases = texts.map((input) => ({ id: input, input, split: "held_out" as const, fields: {} }));
      const own = texts.map((text) => [
        text.slice(sharedStart(text, texts), text.length - sharedStart(reversed(text), texts.map(reversed))),
      ]);
      expect(withoutTemplates(cases).map(({ input }) => input)).toEqual(own);
    }),
    { seed: 1 },
  );
});
