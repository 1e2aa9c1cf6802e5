import fc from "fast-check";
import { expect, test } from "vitest";
import { globMatcher, pathMatcher } from "./glob.ts";

test.each([
  ["Human*", "HumanEval/12", true],
  ["*.md", "prompts/.hidden/system.md", true],
  ["**/*.md", "top.md", true],
  ["h[1-5]", "h6", false],
  ["h[!1-5]", "h6", true],
  ["test[a b]", "test[a b]", true],
  ["what (if)*", "what (if) not", true],
  ["a|b*", "a", false],
  ["!h*", "t1", false],
  ["h?", "h10", false],
  ["prompt.md", "sub/prompt.md", false],
])("%s against %s is %s", (glob, name, matches) => {
  expect(globMatcher([glob])(name)).toBe(matches);
});

test("a folder's name matches all below it, however it is spelled", () => {
  for (const glob of ["data", "data/", "./data"]) {
    expect(["data/a/b.txt", "database.txt"].map(pathMatcher([glob]))).toEqual([true, false]);
  }
});

test("any glob matches its own text, and a star stands for any text", () => {
  const unit = fc.constantFrom(...'ab./ ()|+"^$!@#:,-\n'.split(""));
  const [plain, any] = [
    fc.string({ unit }),
    fc.string({ unit: fc.oneof(unit, fc.constantFrom(..."*?[]{}\\".split(""))) }),
  ];
  const property = fc.property(any, plain, any, (glob, start, rest) => {
    expect(globMatcher([glob])(glob)).toBe(true);
    expect([`t${start}x${rest}`, `u${start}x${rest}`].map(globMatcher([`t${start}x*`]))).toEqual([
      true,
      false,
    ]);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
