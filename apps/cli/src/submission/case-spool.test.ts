import type { Case } from "@evalfarm/protocol";
import { copyWith } from "@evalfarm/util";
import { afterEach, expect, test, vi } from "vitest";
import { caseSpool } from "./case-spool.ts";

afterEach(() => vi.unstubAllEnvs());

test("spooled cases read, spread and serialise as they did, in any order", () => {
  const cases: Case[] = Array.from({ length: 600 }, (_, n) => ({
    id: `case-${n}`,
    input: n % 7 ? `Grüße \ud800 "🙂"\n`.repeat(n % 50) : { messages: ["x".repeat(n === 70 ? 100_000 : n)] },
    ...(n % 3 > 0 && { expected: "answer ".repeat(n % 9) }),
    split: "tuning",
    fields: n % 5 ? {} : { notes: `A note that is long enough, ${n}` },
  }));
  const keep = caseSpool();
  const spooled = cases.map((item, n) => {
    const kept = keep(item);
    if (n % 100 === 5) expect(kept.input).toEqual(item.input);
    return kept;
  });
  expect(Object.getOwnPropertyDescriptor(spooled[70], "input")).not.toHaveProperty("value");
  expect(JSON.stringify(spooled)).toBe(JSON.stringify(cases));
  expect(spooled.toReversed().map((item) => ({ ...item }))).toEqual(cases.toReversed());
});

test("a changed copy leaves the rest of its text in the file", () => {
  const item = { id: "a", input: "question ".repeat(9), expected: "answer ".repeat(9), fields: {} };
  const original = caseSpool()(item);
  const copy = copyWith(copyWith(original, { split: "sealed" }), { expected: "other" });
  expect(Object.getOwnPropertyDescriptor(copy, "input")).not.toHaveProperty("value");
  expect(JSON.stringify(copy)).toBe(JSON.stringify({ ...item, split: "sealed", expected: "other" }));
  expect({ ...original }).toEqual(item);
});

test("says what to do if the temporary folder cannot be written", () => {
  vi.stubEnv("TMPDIR", "/no/such/folder");
  expect(caseSpool).toThrow(/needs as much room in \/no\/such\/folder .*set TMPDIR/);
});
