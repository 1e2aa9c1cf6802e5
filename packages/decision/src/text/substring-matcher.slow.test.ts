import { expect, test, vi } from "vitest";
import { SubstringMatcher } from "./substring-matcher.ts";

const patternOf = (n: number) => Math.imul(n, 0x9e3779b1).toString(36).padEnd(8, "_").repeat(2);

test("among millions of patterns, it finds each, and reads little more than its prefix from any position", () => {
  const matcher = new SubstringMatcher([], 1);
  for (let n = 0; n < 2_000_000; n++) matcher.add(patternOf(n));
  const wanted = [0, 700_000, 1_999_999].map(patternOf);
  expect([...matcher.foundIn(wanted.join(" "))]).toEqual(wanted);

  const text = Array.from({ length: 300 }, (_, n) => patternOf(-n - 1).slice(0, 7)).join("");
  const reads = vi.spyOn(String.prototype, "charCodeAt");
  const found = matcher.some(text);
  const count = reads.mock.calls.length;
  reads.mockRestore();
  expect(found).toBe(false);
  expect(count).toBeLessThan(20 * text.length);
});
