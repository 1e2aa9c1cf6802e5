import { expect, test } from "vitest";
import { withoutWordsOf } from "./grader-failures.ts";

test("a traceback keeps its own words and loses those of a sealed case, even where it quotes a part", () => {
  expect(withoutWordsOf("Überweisung to Ada, 4711", "ValueError: cannot parse 'Überweisung to Ada'")).toBe(
    "ValueError: cannot parse '… … …'",
  );
});
