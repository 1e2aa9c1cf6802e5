import { expect, test } from "vitest";
import { textDiff } from "./text-diff.ts";

function changes(before: string, after: string) {
  return textDiff(before, after)?.flatMap(({ kind, text }) =>
    kind === "same" ? [] : `${kind} ${kind === "skipped" ? text.length : text}`,
  );
}

test("a diff keeps words whole in any script", () => {
  expect(changes("مرحبا بالعالم", "مرحبا بالناس")).toEqual(["removed بالعالم", "added بالناس"]);
  expect(changes("今天下雨", "今天下雪")).toEqual(["removed 雨", "added 雪"]);
});

test("a reworded phrase is one change", () => {
  expect(changes("It has shipped now", "It left town now")).toEqual([
    "removed has shipped",
    "added left town",
  ]);
});

test("a change far into a long text is found, and the rest is folded", () => {
  const start = "word ".repeat(20_000);
  expect(changes(`${start}yes`, `${start}no`)).toEqual(["skipped 99800", "removed yes", "added no"]);
});

test("texts with little in common are compared by line, and then not at all", () => {
  expect(changes("a ".repeat(2000), "b ".repeat(2000))).toHaveLength(2);
  expect(changes("a\n".repeat(2000), "b\n".repeat(2000))).toBeUndefined();
});
