import { hash } from "node:crypto";
import { asText, compareText, groupBy, truncate } from "@evalfarm/util";
import { distinctNames } from "../distinct-names.ts";
import type { PromptfooOutput, ResultRow, Test, Vars } from "./output.ts";

const SUMMARY_CHARS = 60;
const HASH_CHARS = 8;
/** promptfoo adds these as it runs. */
const RUNTIME_VAR = /^(_conversation|sessionId|__evalId|__evalStepId|__repeatIndex)$/;

/** A row, with the test that it ran. */
export interface TestRow {
  row: ResultRow;
  test: Test;
  vars: Vars;
}
type TestRows = [TestRow, ...TestRow[]];

/** Each test with its runs, in the order of the config, under a name that depends on no prompt, output or row order. */
export function namedTests(output: PromptfooOutput): { name: string; runs: TestRows }[] {
  const runs = runsOf(output).toSorted((a, b) => (a.row.testIdx ?? 0) - (b.row.testIdx ?? 0));
  const shared = sharedDefaults(runs, output);
  const ownVars = ({ vars }: TestRow): Vars => without(vars, (key) => shared.has(key));
  const contentOf = (run: TestRow): string => {
    const assertions = run.test.assert?.map(({ type, value }) => [type, value]);
    return JSON.stringify([descriptionOf(run), keyOf(ownVars(run)), assertions]);
  };
  const tests = [...groupBy(runs, contentOf).values()].flatMap((alike) => splitCopies(alike, output));

  const byDescription = groupBy(tests, ([run]) => descriptionOf(run));
  const distinct = distinctNames();
  return tests.map((ofTest) => {
    const description = descriptionOf(ofTest[0]);
    const summary = summaryOf(ownVars(ofTest[0]));
    const isEnough = byDescription.get(description)?.length === 1 || summary === "";
    const name =
      description === "" ? summary || "test" : isEnough ? description : `${description} (${summary})`;
    return { name: distinct(name), runs: ofTest };
  });
}

function runsOf({ results: { results: rows, table } }: PromptfooOutput): TestRow[] {
  const listed = new Map(table?.body.map(({ test }) => [keyOf(test?.vars ?? {}), test]));
  return rows.map((row) => {
    const test = row.testCase ?? listed.get(keyOf(row.vars ?? {})) ?? {};
    // A row's own `vars` also include loaded files and the outputs of earlier tests.
    return { row, test, vars: without(test.vars ?? row.vars ?? {}, (key) => RUNTIME_VAR.test(key)) };
  });
}

/** The default vars that no test overrides. They do not identify a test, and may contain a prompt's text. */
function sharedDefaults(runs: readonly TestRow[], { config }: PromptfooOutput): Set<string> {
  const isShared = (key: string): boolean =>
    new Set(runs.map(({ vars }) => JSON.stringify(vars[key]))).size === 1;
  return new Set(Object.keys(config?.defaultTest?.vars ?? {}).filter(isShared));
}

/** Identical rows are one test's repeats, unless the file shows that the config lists the test more than once. */
function splitCopies(alike: TestRows, { runtimeOptions, config }: PromptfooOutput): TestRows[] {
  const repeats =
    alike[0].test.options?.repeat ?? runtimeOptions?.repeat ?? config?.evaluateOptions?.repeat ?? Infinity;
  // Each repeat has a `testIdx` of its own.
  const ordinals = new Map(
    [...new Set(alike.map(({ row }) => row.testIdx))].map((testIdx, index) => [testIdx, index]),
  );
  const copyOf = ({ row }: TestRow): unknown =>
    row.repeatGroupId ?? Math.floor((ordinals.get(row.testIdx) ?? 0) / repeats);
  return [...groupBy(alike, copyOf).values()];
}

function descriptionOf({ test }: TestRow): string {
  return oneLine(test.description ?? "");
}

function summaryOf(vars: Vars): string {
  const pairs = Object.entries(vars).map(([key, value]) => `${key}=${asText(value)}`);
  const digest = hash("sha256", keyOf(vars)).slice(0, HASH_CHARS);
  return truncate(oneLine(pairs.join(", ")), SUMMARY_CHARS, `… ${digest}`);
}

function keyOf(vars: Vars): string {
  return JSON.stringify(Object.entries(vars).sort(([a], [b]) => compareText(a, b)));
}

function without(vars: Vars, isDropped: (key: string) => boolean): Vars {
  return Object.fromEntries(Object.entries(vars).filter(([key]) => !isDropped(key)));
}

function oneLine(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}
