import fc from "fast-check";
import { expect, test } from "vitest";
import { MarkSplitter } from "./mark-splitter.ts";

const MARK = "\x1eabcd";

function newSplitter() {
  const seen = { sections: [""], codes: [] as number[] };
  const splitter = new MarkSplitter(MARK, {
    data: (bytes) => seen.sections.push(seen.sections.pop() + bytes.toString()),
    mark: (code) => (seen.codes.push(code), seen.sections.push("")),
  });
  return { splitter, seen };
}

test("finds every mark and keeps near misses, wherever the chunks break", () => {
  const section = fc.string({ unit: fc.constantFrom("x", "7", "\x1e", "\x1ea", "\x1eabc") });
  const marked = fc.array(fc.tuple(fc.nat(255), section));
  const property = fc.property(section, marked, fc.integer({ min: 1, max: 20 }), (first, rest, chunkSize) => {
    const wire = Buffer.from(
      first + rest.map(([code, text]) => MARK + String(code).padStart(3, "0") + text).join(""),
    );
    const { splitter, seen } = newSplitter();
    for (let at = 0; at < wire.length; at += chunkSize) splitter.write(wire.subarray(at, at + chunkSize));
    splitter.flush();
    expect(seen).toEqual({
      sections: [first, ...rest.map(([, text]) => text)],
      codes: rest.map(([code]) => code),
    });
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("holds back only what may start a mark", () => {
  const { splitter, seen } = newSplitter();
  splitter.write(Buffer.from("one\x1ex two\x1eab"));
  expect(seen.sections).toEqual(["one\x1ex two"]);
});
