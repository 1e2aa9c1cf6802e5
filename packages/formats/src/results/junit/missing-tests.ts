import { evidenceOf, kindOf } from "./outcome.ts";
import { type XmlElement, childrenOf } from "./xml.ts";

const EVIDENCE_CHARS = 300;
/** Mocha's and Jest's. */
const NAMED_HOOK = /"(before|after) (all|each)" hook|Test execution failure: could be caused by test hooks/;

// JUnit XML cannot say that tests are missing, so each test runner writes a placeholder testcase for them.

export interface MissingTests {
  reason: string;
  /** The module or hook that failed. Null where the whole session stopped. */
  module: string | null;
}

function hasFailed(testcase: XmlElement): boolean {
  return !["passed", "skipped"].includes(kindOf(testcase));
}

/** The missing tests, if this testcase is a placeholder for some. */
export function missingTestsOf(testcase: XmlElement, suite: XmlElement): MissingTests | null {
  const { name = "", classname = "" } = testcase.attributes;
  // pytest has opened the element, but not named it yet.
  if (name === "" && classname === "") {
    return { reason: "the session was interrupted in a test, which has no name in the file", module: null };
  }
  if (!hasFailed(testcase)) return null;

  const problems = childrenOf(testcase, "error", "failure");
  const message = problems[0]?.attributes["message"];
  const signs = {
    pytest: message === "collection failure" || (classname === "pytest" && name === "internal"),
    vitest: name === classname && name === suite.attributes["name"] && /\.[cm]?[jt]sx?$/.test(name),
    jest: name.includes("Test suite failed to run") || classname.includes("Test suite failed to run"),
    node: classname === "test" && message === "test failed" && /\.[cm]?[jt]s$/.test(name),
    goJunitReport:
      (name === "Failure" && message === "Runtime error") ||
      /^\[(build|setup) failed]$/.test(name) ||
      message === "Build error",
    gotestsum: classname === "" && name === "TestMain",
    java: name === "" || name === "initializationError" || name === "failed to execute tests",
  };
  if (!Object.values(signs).includes(true)) return null;
  const gap = didNotRun(`${classname === name ? "" : classname} ${name}`, problems);
  return classname === "pytest" ? { ...gap, module: null } : gap;
}

/** The testcases that report a failed setup or teardown hook, and so are not cases. */
export function failedHooks(suite: XmlElement): Map<XmlElement, MissingTests> {
  const testcases = childrenOf(suite, "testcase");
  const nameOf = ({ attributes }: XmlElement): string => attributes["name"] ?? "";
  // Vitest names it after its `describe`, and puts it after the file's tests.
  const describes = new Set(testcases.flatMap((testcase) => nameOf(testcase).split(" > ").slice(0, -1)));
  const lastTest = testcases.findLastIndex(
    (testcase) => !hasFailed(testcase) || !describes.has(nameOf(testcase)),
  );
  const causeOf = (testcase: XmlElement): MissingTests => {
    const module = nameOf(testcase).trim();
    const evidence = shortEvidence(childrenOf(testcase, "error", "failure"));
    return { reason: `a hook failed in "${module}"${evidence}`, module };
  };
  const hooks = testcases.filter(
    (one, at) => at > lastTest || (hasFailed(one) && NAMED_HOOK.test(nameOf(one))),
  );
  return new Map(hooks.map((hook) => [hook, causeOf(hook)]));
}

/** The missing tests, if a suite reports an error of its own, or counts failures but lists no test. */
export function suiteDidNotRun(suite: XmlElement): MissingTests | null {
  const { name = "a suite", errors, failures } = suite.attributes;
  const problems = childrenOf(suite, "error", "failure");
  const listsNothing = childrenOf(suite, "testcase", "testsuite", "testsuites").length === 0;
  const countsProblems = Number(errors) > 0 || Number(failures) > 0;
  return problems.length > 0 || (listsNothing && countsProblems) ? didNotRun(name, problems) : null;
}

function didNotRun(what: string, problems: readonly XmlElement[]): MissingTests {
  const module = what.trim();
  return { reason: `the tests of "${module}" could not be run${shortEvidence(problems)}`, module };
}

function shortEvidence(problems: readonly XmlElement[]): string {
  const text = evidenceOf(problems).replace(/\s+/g, " ");
  // A Python traceback has its cause last, and the others first.
  const half = EVIDENCE_CHARS / 2;
  const evidence = text.length > EVIDENCE_CHARS ? `${text.slice(0, half)} … ${text.slice(-half)}` : text;
  return evidence && ` (${evidence})`;
}
