import { expect, test } from "vitest";
import { clipped } from "./text.ts";

test.each([
  ["abc", "abc"],
  ["abcd", "abc…"],
  ["a🙂", "a🙂"],
  ["a🙂b", "a🙂…"],
  ["ab🙂", "ab…"],
])("%s, clipped at three units, is %s", (text, shown) => {
  expect(clipped(text, 3)).toBe(shown);
});
