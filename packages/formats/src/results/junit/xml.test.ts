import fc from "fast-check";
import { expect, test } from "vitest";
import { parseXml } from "./xml.ts";

test("text survives any escaping, apart from colour codes and control characters", () => {
  const kept = [..."<>&\"'=a é".split(""), "😀", "&#27;"];
  const pieces = fc.array(
    fc.tuple(fc.constantFrom(...kept, "\x1b[1;31m", "\0", "\x07"), fc.constantFrom(10, 16)),
  );
  const property = fc.property(pieces, (drawn) => {
    const written = drawn
      .map(([piece, radix]) =>
        // Half an emoji at a time, as some reporters write it.
        piece.replace(
          /[^\w[;#]/g,
          (unit) => `&#${radix === 16 ? "x" : ""}${unit.charCodeAt(0).toString(radix)};`,
        ),
      )
      .join("");
    const text = drawn.flatMap(([piece]) => (kept.includes(piece) ? piece : [])).join("");
    expect(parseXml(`<a b="${written}">${written}</a>`, "x")).toMatchObject({
      text,
      attributes: { b: text },
    });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("markup that a test printed counts as text, however much there is", () => {
  const page = '<p a="">'.repeat(2_500_000);
  expect(parseXml(`<out><![CDATA[${page}]]></out>`, "x").text.length).toBe(page.length);
});
