import type { KeyEntry, PacketKey, VerdictFile } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { attemptsOf, casesOf } from "../climb/scripted.test-support.ts";
import type { SavedResult } from "../saved/saved-results.ts";
import { graderPacket, pairwisePacket } from "./packets.ts";
import { scoreJudging } from "./score.ts";

const options = (seed: string, sample = 200) => ({
  id: "p",
  seed,
  sample,
  instructions: undefined,
  notes: { split: null, manifest: null, exclude: [] },
});

function result(name: string, tuning: string): SavedResult {
  const attempts = new Map(
    [...attemptsOf({ tuning })].map(([id, all]) => [
      id,
      all.map((one) => ({ ...one, output: `${one.status} ${id}` })),
    ]),
  );
  return { name, format: "inspect", fromSuite: true, incomplete: null, cases: casesOf({ tuning }), attempts };
}

function judge(
  key: Pick<PacketKey, "items">,
  rule: (entry: KeyEntry, index: number) => string | null,
  name = "judge",
): VerdictFile {
  const verdicts = Object.fromEntries(
    key.items.map((entry, index) => [entry.id, { verdict: rule(entry, index), reason: "" }]),
  );
  return { schema_version: "evalfarm.verdicts.v1", packet: "p", judge: { name, kind: "model" }, verdicts };
}

const pairs = (count: number, seed = "s") =>
  pairwisePacket(result("old", `${count}*f 3*p`), result("new", `${count}*p 3*p`), options(seed));
const score = (count: number, ...rules: Parameters<typeof judge>[1][]) => {
  const key = { ...pairs(count).key, sources: [], models: ["openai/gpt-5"] };
  return scoreJudging(
    "pairwise",
    key,
    rules.map((rule, index) => judge(key, rule, index === 1 ? "gpt-5" : "judge")),
  );
};

test("a pairwise packet puts each result first equally often, in an order set by its seed", () => {
  const { packet, key } = pairs(20);
  expect([key.identical, key.items.filter(({ current }) => current === "A").length]).toEqual([3, 10]);
  expect(packet.items.map(({ output_a }) => (output_a!.startsWith("passed") ? "A" : "B"))).toEqual(
    key.items.map(({ current }) => current),
  );
  expect(key.items.map(({ current }) => current).join("")).not.toMatch(/^(AB|BA)\1+$/);
  expect(pairs(20).key).toEqual(key);
  expect(pairs(20, "other").key).not.toEqual(key);
  expect(Object.keys(packet.items[0]!)).toEqual(["id", "input", "expected", "output_a", "output_b"]);
});

test.each([2, 5, 30])("a judge that always picks A on %i pairs is biased, and fails the gate", (count) => {
  expect(score(count, () => "A")).toMatchObject({
    current_preferred: false,
    findings: [{ id: "position_bias" }],
  });
});

test.each<[string, number, Parameters<typeof judge>[1], boolean]>([
  ["is right every time", 12, ({ current }) => current, true],
  ["is right, on too few to tell", 3, ({ current }) => current, false],
  ["prefers the baseline", 12, ({ current }) => (current === "A" ? "B" : "A"), false],
  ["skips a third", 30, ({ current }, index) => (index % 3 === 0 ? null : current), false],
  ["calls every pair a tie", 12, () => "tie", false],
])("a judge that %s", (_, count, rule, passes) => {
  const { current_preferred, judges } = score(count, rule);
  expect([current_preferred, judges[0]!.position!.biased]).toEqual([passes, false]);
});

test("two judges are compared, and a judge that is a model under test is reported", () => {
  const { between_judges, findings, disagreements } = score(
    10,
    ({ current }) => current,
    ({ current }, index) => (index === 0 ? (current === "A" ? "B" : "A") : current),
  );
  expect(between_judges).toMatchObject([{ count: 9, of: 10 }]);
  expect(findings).toMatchObject([{ id: "self_graded" }]);
  expect(disagreements).toMatchObject([
    { recorded: "current", rulings: [{ verdict: "current" }, { verdict: "baseline" }] },
  ]);
});

test("a file that may be a copy draws a warning, and a second pass or another judge does not", () => {
  const key = { ...pairs(10).key, sources: [], models: [] };
  const file = judge(key, ({ current }) => current);
  const warnings = (...files: VerdictFile[]) =>
    scoreJudging("pairwise", key, files).findings.map(({ id }) => id);
  expect(warnings(file, file, file)).toEqual(["possible_copy"]);
  expect(warnings({ ...file, run: "first" }, file)).toEqual(["possible_copy"]);
  expect(warnings({ ...file, run: "first" }, { ...file, run: "second" })).toEqual([]);
  expect(
    warnings(
      file,
      judge(key, ({ current }) => current, "another"),
    ),
  ).toEqual([]);
  expect(
    warnings(
      file,
      judge(key, ({ current }, index) => (index === 0 ? "tie" : current)),
    ),
  ).toEqual([]);
});

test("a grader packet is balanced, and kappa is Cohen's", () => {
  const key = { ...graderPacket(result("r", "90*p 30*f"), options("s", 50)).key, sources: [] };
  const [passes, fails] = ["pass", "fail"].map((verdict) =>
    key.items.filter(({ recorded }) => recorded === verdict),
  );
  expect([passes!.length, fails!.length]).toEqual([25, 25]);
  // The table is 20, 5 / 10, 15: 0.7 observed against 0.5 by chance.
  const passed = new Set([...passes!.slice(0, 20), ...fails!.slice(0, 10)]);
  const { judges, disagreements } = scoreJudging("grader", key, [
    judge(key, (entry) => (passed.has(entry) ? "pass" : "fail")),
  ]);
  expect([judges[0]!.agreement.rate, judges[0]!.agreement.kappa, disagreements.length]).toEqual([
    0.7,
    expect.closeTo(0.4, 10),
    15,
  ]);
});

test("a case is in a packet where any repeat differs, and is identical only where none does", () => {
  const { packet, key } = pairwisePacket(
    result("old", "ppp ppp pfp p"),
    result("new", "ppf ppp pfp pf"),
    options("s"),
  );
  expect(key.items.map(({ repeat }) => repeat).sort((a, b) => a - b)).toEqual([2, 3]);
  expect(key.identical).toBe(2);
  expect(packet.items.filter(({ output_a, output_b }) => output_a === output_b)).toEqual([]);
});
