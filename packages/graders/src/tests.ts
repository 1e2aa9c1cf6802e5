import { type Checks, type ImportedResults, clipped, counted, listSome } from "@evalfarm/protocol";

const EVIDENCE_CHARS = 3000;

/** Tests, and the files through which a test runner can be told what to report. */
const OF_THE_TESTS =
  /(?:^|\/)(?:(?:tests?|__tests__|spec)\/|(?:test_[^/]*\.py|[^/]*[._](?:test|spec)\.\w+|conftest\.py|\.?pytest\.(?:ini|toml)|(?:site|user)customize\.py|(?:jest|vitest)\.config\.\w+)$)/;

/** An app's change to such a file is not applied. */
export function belongsToTests(path: string): boolean {
  return OF_THE_TESTS.test(path);
}

/** One check for the whole task: half of its tests is no half of a fix. A skipped test is no pass, since the code under test can skip it. */
export function testsVerdict({ attempts, incomplete }: ImportedResults): Checks {
  const failing = attempts.filter(({ status }) => status !== "passed");
  if (failing.length === 0 && incomplete === null) {
    return { tests: { pass: true, reason: `${counted(attempts.length, "test")} passed` } };
  }
  const [first] = failing;
  const evidence = first?.message ?? Object.values(first?.checks ?? {})[0]?.reason ?? "";
  const names = listSome(failing.map(({ case_id }) => case_id));
  const reason =
    incomplete ??
    `${failing.length} of ${counted(attempts.length, "test")} did not pass: ${names}\n${evidence}`;
  return { tests: { pass: false, reason: clipped(reason.trim(), EVIDENCE_CHARS, "") } };
}
