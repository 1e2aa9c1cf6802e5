import { expect, test } from "vitest";
import { truncate } from "./text.ts";

test.each([
  ["abc", "abc"],
  ["abcd", "abc…"],
  ["a🙂", "a🙂"],
  ["a🙂b", "a🙂…"],
  ["ab🙂", "ab…"],
])("%s, clipped at three units, is %s", (text, shown) => {
  expect(truncate(text, 3)).toBe(shown);
});
