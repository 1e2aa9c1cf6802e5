import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseResults, readResultFile } from "@evalfarm/formats";
import { UserError } from "@evalfarm/util";
import { expect, test } from "vitest";

const folder = join(import.meta.dirname, "../../../shared/results");
const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter(
  (name) => /\.(json|eval|xml)$/.test(name) && !name.endsWith(".expected.json"),
);
const CUTS = 200;

const parse = (content: Uint8Array) =>
  parseResults(content, { name: "results", threshold: 1, format: "auto" });
const read = async (name: string) => parse(await readResultFile(join(folder, name)));

test.each(files)("%s gives its expected counts", async (name) => {
  const { note: _, ...expected } = JSON.parse(
    readFileSync(join(folder, name.replace(/\w+$/, "expected.json")), "utf8"),
  );
  const { format, cases, attempts, incomplete } = await read(name);
  const checks = attempts.flatMap((attempt) => Object.values(attempt.checks));
  const count = (pass: boolean | null) => checks.filter((check) => check.pass === pass).length;

  expect({
    format,
    cases: new Set(cases.map(({ id }) => id)).size,
    attempts: attempts.length,
    checks: { passed: count(true), failed: count(false), unassessed: count(null) },
  }).toEqual(expected);
  expect(incomplete !== null).toBe(name.includes("run-error"));
});

test.each(files)("%s is refused wherever it is cut off", async (name) => {
  const content = readFileSync(join(folder, name));
  // The last byte may be a line break, which nothing needs.
  const longest = content.length - 2;
  for (let cut = 0; cut <= CUTS; cut += 1) {
    const refusal = parse(content.subarray(0, Math.round((longest * cut) / CUTS)));
    await expect(refusal).rejects.toThrow(UserError);
    await expect(refusal).rejects.toThrow(/cut off/);
  }
});

test.each([
  ["promptfoo/repeat.json", "promptfoo/repeat-older.json"],
  ["inspect/routing-epochs.json", "inspect/routing-epochs.eval"],
  ["inspect/sample-mishaps.json", "inspect/sample-mishaps.eval"],
  ["inspect/score-values.json", "inspect/score-values.eval"],
])("%s and %s, two runs of one eval, have the same cases and checks", async (first, second) => {
  const [a, b] = [await read(first), await read(second)];
  expect(a.cases).toEqual(b.cases);
  expect(a.attempts.map(({ checks }) => checks)).toEqual(b.attempts.map(({ checks }) => checks));
});
