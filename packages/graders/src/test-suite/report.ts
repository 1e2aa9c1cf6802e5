import type { Checks, ImportedResults } from "@evalfarm/protocol";
import { truncate, pluralize, listSome } from "@evalfarm/util";

const EVIDENCE_CHARS = 3000;

/** Report entries that are not tests: a whole file that Node ran, and a failure outside any test. */
const NOT_A_TEST = /(?:^|::)\S+\.[cm]?[jt]sx?$/;
const FAILURE_OUTSIDE = /tearDown(?:Class|Module)|Unhandled error|Uncaught error/i;
/** A subtest's suffix. Some runners list each failed subtest, as `test_sum (n=2)`, but a passing test only once. */
const SUBTEST = / (?:\[[^\]]*\]|\(\w+=.*\))$/;
/** A parameterized test's suffix, as in pytest's `test_sum[2]`, JUnit's `sum(int)[2]` and Go's `TestSum/two`. */
const PARAMETERS = /(?<=\S)\[.*\]$|(?<=::Test\w*)\/.*$/s;

/** A test that a report shows to have run. Tests that share a name differ in `repeat`. */
export interface ExecutedTest {
  name: string;
  repeat: number;
  passed: boolean;
}

export function executedTests({ attempts }: ImportedResults): ExecutedTest[] {
  return attempts.flatMap(({ case_id: name, repeat, status }): ExecutedTest | [] => {
    if (NOT_A_TEST.test(name)) return [];
    if (status === "passed") return { name, repeat, passed: true };
    return FAILURE_OUTSIDE.test(name) ? [] : { name: name.replace(SUBTEST, ""), repeat: 1, passed: false };
  });
}

type Tests = readonly ExecutedTest[];

function withoutParameters(tests: Tests): Tests {
  return tests.map((test) => ({ ...test, name: test.name.replace(PARAMETERS, "") }));
}

function missing(ran: Tests, wanted: Tests): string[] {
  const found = new Set(ran.flatMap(({ name }) => [name, name.replace(SUBTEST, "")]));
  return [...new Set(wanted.map(({ name }) => name))].filter((name) => !found.has(name));
}

function tooFew(ran: Tests, wanted: Tests): string | null {
  const countOf = (tests: Tests): number =>
    new Set(tests.map(({ name, repeat }) => `${repeat} ${name}`)).size;
  const [count, wantedCount] = [countOf(ran), countOf(wanted)];
  if (count >= wantedCount) return null;
  return `the app's changes left only ${count} of ${pluralize(wantedCount, "test")} to run`;
}

/** Compares the tests that ran with those of the unedited code, and describes any loss. Test names and parameters can come from the code under test, so a fix may rename tests and drop a parameter that was passing. */
export function testsLostToCode(ran: Tests, untouched: Tests): string | null {
  const failing = untouched.filter(({ passed }) => !passed);
  return (
    (missing(ran, failing).length > 0 ? tooFew(ran, untouched) : null) ??
    tooFew(withoutParameters(ran), withoutParameters(untouched))
  );
}

/** Compares the tests that ran with those of the same code without the app's other edits, such as to a Makefile. Equal code has equal tests, so every one must still run. */
export function testsLostToConfig(ran: Tests, sameCode: Tests): string | null {
  const gone = missing(withoutParameters(ran), withoutParameters(sameCode));
  return (
    tooFew(ran, sameCode) ??
    (gone.length > 0 ? `the app's changes kept these tests from running: ${listSome(gone)}` : null)
  );
}

/** Gives one check for the whole task, since passing half the tests is not half a fix. A skipped test fails it, because the code under test can cause a skip. */
export function checkTestReport({ attempts, incomplete }: ImportedResults): Checks {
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
