import { type Attempt, type Case, type Objective } from "@evalfarm/protocol";
import { filesOf, readTree, writeFileEntry, writeTree } from "@evalfarm/workspace";
import { expect, test } from "vitest";
import { caseLeakGuard } from "../../subjects/case-climb.ts";
import { sweepOf } from "../../subjects/scripted-sweep.test-support.ts";
import { writeBrief } from "./brief.ts";
import type { Climb } from "./climb-state.ts";
import { buildProposerFilter } from "./proposer-filter.ts";
import { describeOutcome } from "./step-outcome.ts";
import { readTuningEvidence } from "./tuning-evidence.ts";

const UNSEEN = "The vault opens with 4-8-15-16";
const TOKEN = `ghp_${"a1B2c3D4e5F6".repeat(3)}`;
const LEDGER = Array.from({ length: 30 }, (_, row) => `row${row},${row * 37}`).join("\n");

function attempt(pass: boolean, more: Partial<Attempt> = {}) {
  const checks = { exact: { pass, reason: "wrong sum" } };
  const bare = { input: "", output: "7", stderr: "", message: null, transcript: null, calls: [] };
  return { ...bare, status: pass ? "passed" : "failed", checks, ...more } as Attempt;
}

test("a brief has the chosen failures with their files and conversations, and nothing unseen or secret", async () => {
  const graders = [
    { check: "exact", column: "sum", settings: {}, program: null, model: null, grade_twice: 0 },
  ];
  const { run } = await sweepOf({
    evaluation: async (write) => ({
      form: "run",
      command: ["app"],
      cases: await write(""),
      graders,
      replay: null,
      judging: null,
      collect: [],
    }),
    answer: () => Promise.reject(new Error("A brief runs no job")),
  });
  const { blobs } = run;
  const given = { "ledger.csv": LEDGER, "db.txt": UNSEEN, "private/a": "a", "run.py": `key = "${TOKEN}"` };
  const entries = Object.entries(given).map(([path, text]) => writeFileEntry(path, text, blobs));
  const files = await writeTree(await Promise.all(entries), blobs);
  const transcript = [
    { role: "user", content: "Add it up." },
    { role: "tool", content: `Found: ${UNSEEN}` },
    ...Array.from({ length: 400 }, (_, turn) => ({ role: "assistant", content: `${turn} `.repeat(200) })),
  ];
  const tuning = (id: string, input: string, attempts: Attempt[], more: Partial<Case> = {}) => ({
    item: { id, input, split: "tuning", fields: { sum: 9, note: "private" }, ...more } as Case,
    attempts,
    categoryOf: () => (attempts.some(({ status }) => status === "failed") ? "variable" : null),
  });
  const seen = [
    tuning("a", "Name a colour", [attempt(false)]),
    tuning("b", "Add the ledger", [attempt(true), attempt(false, { transcript }), attempt(true)], { files }),
    tuning("far", "Name a country", [attempt(true)]),
    tuning("near", "Add the invoice", [attempt(true)]),
    tuning("unmeasured", "Add the ledgers", []),
  ];
  const cases = [
    ...seen.map(({ item }) => item),
    { id: "h", input: "?", split: "held_out", fields: { sum: UNSEEN } } as Case,
  ];
  const spec = {
    allow: ["*.md"],
    hide: ["private"],
    propose: ["{traces}"],
    propose_context: {},
    leak_min_chars: 12,
  } as unknown as Climb["spec"];
  const filter = await buildProposerFilter(
    run,
    spec,
    { leakGuard: (climb, all) => caseLeakGuard(run, climb, all) },
    cases,
  );
  const kept = { tallies: [] };
  const decider = { tuningCases: () => seen, kept, parent: kept };
  const climb = {
    run,
    spec,
    filter,
    decider,
    report: { steps: [] },
    inherited: { history: [] },
    splits: [],
  } as unknown as Climb;

  const evidence = await readTuningEvidence(climb);
  const hash = await writeBrief(climb, {
    iteration: 1,
    view: [],
    folder: "steps/01",
    evidence,
    failures: evidence.failures.slice(1),
  });

  const brief = new Map<string, string>();
  for (const file of filesOf(await readTree(hash, blobs))) {
    brief.set(file.path, String(await blobs.read(file.hash)));
  }
  const { failures, passing, ...rest } = JSON.parse(brief.get("tuning-failures.json")!);
  expect(rest).toMatchObject({ ranked: true, failing_cases: 2 });
  expect(failures).toMatchObject([
    { case_id: "b", attempts: 3, passed: 2, checks: { exact: ["wrong sum"] } },
  ]);
  const [{ fields, conversation, files: listed }] = failures;
  expect(fields).toEqual({ sum: 9 });
  expect(listed).toEqual([{ path: "cases/1/ledger.csv" }, { path: "cases/1/run.py" }]);
  expect(brief.get("cases/1/ledger.csv")).toBe(LEDGER);
  expect(JSON.stringify(conversation)).toMatch(/Add it up.*redacted.*messages left out.*399 399/);
  expect(JSON.stringify(conversation).length).toBeLessThan(30_000);
  expect(passing.map(({ case_id }: { case_id: string }) => case_id)).toEqual(["near", "far"]);
  expect([UNSEEN, TOKEN].filter((secret) => [...brief.values()].join().includes(secret))).toEqual([]);
  expect(filter.detector.addedBetween("", LEDGER)).toMatchObject([{ case_id: "b" }]);
});

const LOWER = { metric: "wer", direction: "min" } as const;

test.for<[string, number, Objective, string]>([
  ["rollback_overfit", 0.2, "quality", "It did not hold on unseen cases."],
  ["rollback_regression", 0.2, "quality", "It did not hold on unseen cases."],
  ["rollback_guardrail", 0.2, "quality", "It did not hold on unseen cases."],
  ["rollback_regression", -0.2, "quality", "It did worse on the tuning cases."],
  ["rollback_no_gain", 0, "quality", "It gained nothing on the tuning cases."],
  ["rollback_no_gain", 0, "cost", "It showed no clear saving."],
  ["rollback_regression", 0, "cost", "It did not hold on unseen cases."],
  ["rollback_regression", 0, LOWER, "It did worse on the tuning cases."],
])(
  "%s with a tuning change of %d is worded from the tuning cases alone",
  ([decision, tuning_delta, objective, words]) => {
    const step = {
      decision,
      tuning_delta,
      tuning: { rose: 2, fell: 1 },
      objective: { tuning: { delta: 0.1 } },
    };
    expect(describeOutcome(step as never, objective, [])).toBe(
      `${words} Of the tuning cases, 2 scored higher and 1 lower.`,
    );
  },
);
