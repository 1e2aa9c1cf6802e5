import type { Checks, ImportedResults } from "@evalfarm/protocol";
import { truncate, pluralize, listSome } from "@evalfarm/util";

const EVIDENCE_CHARS = 3000;

/** Entries that stand for no test: a whole file that Node ran, and a failure outside any test. */
const NOT_A_TEST = /(?:^|::)\S+\.[cm]?[jt]sx?$/;
const FAILURE_OUTSIDE = /tearDown(?:Class|Module)|Unhandled error|Uncaught error/i;
/** Some runners list each failed subtest, as `test_sum (n=2)`, and a test whose subtests pass only once. */
const SUBTEST = / (?:\[[^\]]*\]|\(\w+=.*\))$/;
/** As in pytest's `test_sum[2]`, JUnit's `sum(int)[2]` and Go's `TestSum/two`. */
const PARAMETERS = /(?<=\S)\[.*\]$|(?<=::Test\w*)\/.*$/s;

/** A test that a report shows to have run. Tests that share a name differ in `repeat`. */
export interface TestRun {
  name: string;
  repeat: number;
  passed: boolean;
}

export function testsRun({ attempts }: ImportedResults): TestRun[] {
  return attempts.flatMap(({ case_id: name, repeat, status }): TestRun | [] => {
    if (NOT_A_TEST.test(name)) return [];
    if (status === "passed") return { name, repeat, passed: true };
    return FAILURE_OUTSIDE.test(name) ? [] : { name: name.replace(SUBTEST, ""), repeat: 1, passed: false };
  });
}

type Tests = readonly TestRun[];

function functionsOf(tests: Tests): Tests {
  return tests.map((test) => ({ ...test, name: test.name.replace(PARAMETERS, "") }));
}

function missing(ran: Tests, wanted: Tests): string[] {
  const found = new Set(ran.flatMap(({ name }) => [name, name.replace(SUBTEST, "")]));
  return [...new Set(wanted.map(({ name }) => name))].filter((name) => !found.has(name));
}

function tooFew(ran: Tests, wanted: Tests): string | null {
  const countOf = (tests: Tests): number =>
    new Set(tests.map(({ name, repeat }) => `${repeat} ${name}`)).size;
  const [is, was] = [countOf(ran), countOf(wanted)];
  return is < was ? `the app's changes left only ${is} of ${pluralize(was, "test")} to run` : null;
}

/** Code may supply a test's name and parameters, so a fix may change those, and drop a parameter that was passing. */
export function lostToCode(ran: Tests, untouched: Tests): string | null {
  const failing = untouched.filter(({ passed }) => !passed);
  return (
    (missing(ran, failing).length > 0 ? tooFew(ran, untouched) : null) ??
    tooFew(functionsOf(ran), functionsOf(untouched))
  );
}

/** The same code has the same tests, so others do not make up for one that is gone. */
export function lostToSettings(ran: Tests, sameCode: Tests): string | null {
  const gone = missing(functionsOf(ran), functionsOf(sameCode));
  return (
    tooFew(ran, sameCode) ??
    (gone.length > 0 ? `the app's changes kept these tests from running: ${listSome(gone)}` : null)
  );
}

/** One check for the whole task: half of its tests is no half of a fix. A skipped test is no pass, since the code under test can skip it. */
export function testsVerdict({ attempts, incomplete }: ImportedResults): Checks {
  const failing = attempts.filter(({ status }) => status !== "passed");
  if (failing.length === 0 && incomplete === null) {
    return { tests: { pass: true, reason: `${pluralize(attempts.length, "test")} passed` } };
  }
  const [first] = failing;
  const evidence = first?.message ?? Object.values(first?.checks ?? {})[0]?.reason ?? "";
  const names = listSome(failing.map(({ case_id }) => case_id));
  const reason =
    incomplete ??
    `${failing.length} of ${pluralize(attempts.length, "test")} did not pass: ${names}\n${evidence}`;
  return { tests: { pass: false, reason: truncate(reason.trim(), EVIDENCE_CHARS, "") } };
}
