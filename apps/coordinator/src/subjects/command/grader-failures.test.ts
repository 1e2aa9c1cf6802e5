import { expect, test } from "vitest";
import { withoutWordsOf } from "./grader-failures.ts";

test("a sealed case's words are redacted from a traceback, even if it quotes only part of the case", () => {
  expect(withoutWordsOf("Überweisung to Ada, 4711", "ValueError: cannot parse 'Überweisung to Ada'")).toBe(
    "ValueError: cannot parse '… … …'",
  );
});
