import { expect, test } from "vitest";
import { combineTexts } from "./combine.ts";

test.each([
  ["different lines", "a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"],
  ["neighbouring lines", "a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"],
  ["two additions at the end", "a\n", "a\nx\n", "a\ny\n", "a\nx\ny\n"],
  ["the same, with no last newline", "a", "a\nx", "a\ny", "a\nx\ny"],
  ["CRLF", "a\r\nb\r\n", "b\r\n", "a\r\nb\r\nc\r\n", "b\r\nc\r\n"],
  ["a change that both make", "a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"],
  ["one line in two ways", "a\nb\n", "x\nb\n", "y\nb\n", null],
  ["an addition inside a deletion", "a\nb\nc\n", "c\n", "a\nx\nb\nc\n", null],
])("combines %s", (_, base, first, second, both) => {
  expect(combineTexts(base, first, second)).toBe(both);
});
