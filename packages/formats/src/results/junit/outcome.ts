import { type ImportedAttempt, SKIPPED, THREW, statusOf } from "@evalfarm/protocol";
import { type XmlElement, childrenOf } from "./xml.ts";

const CHECK = "test";
/** Surefire, Gradle and nextest write one for each failed try besides the one that gives the outcome. */
const RERUN_TAGS = ["flakyFailure", "flakyError", "rerunFailure", "rerunError"];
const FIXTURE_ERROR = /^(failed on (setup|teardown)|test (setup|teardown) failure)/;
/** pytest-xdist reports a test that killed its process as a setup error. */
const WORKER_CRASH = /worker '\w+' crashed while running/;

type Kind = "passed" | "failure" | "error" | "skipped";

/** CTest and GoogleTest say some outcomes only in an attribute. */
function kindInAttribute(value = ""): Kind | undefined {
  if (/^fail(?:ed|ure)?$/i.test(value)) return "failure";
  if (/^error$/i.test(value)) return "error";
  return /^(?:notrun|disabled|skipped|ignored)$/i.test(value) ? "skipped" : undefined;
}

export function kindOf(testcase: XmlElement): Kind {
  // Node runs a todo test and reports its failure, which does not fail the suite.
  if (childrenOf(testcase, "skipped").some(({ attributes }) => attributes["type"] === "todo")) {
    return "skipped";
  }
  const { status, result } = testcase.attributes;
  return (
    (["failure", "error", "skipped"] as const).find((tag) => childrenOf(testcase, tag).length > 0) ??
    kindInAttribute(status) ??
    kindInAttribute(result) ??
    "passed"
  );
}

/** A failure's text mostly repeats its message, and some producers write only one of the two. */
export function evidenceOf(elements: readonly XmlElement[]): string {
  return elements
    .flatMap(({ attributes, text }) => {
      const message = attributes["message"]?.trim() ?? "";
      const details = withoutQuotedSource(text).trim();
      return details.includes(message) ? [details] : [message, details];
    })
    .filter(Boolean)
    .join("\n");
}

/**
 * pytest and Jest quote the source around a failure, with any table of parameters, and so would show
 * held-out cases to the proposer in a tuning case's evidence. The failing line is marked with ">", and stays.
 */
function withoutQuotedSource(text: string): string {
  const isPytest = /^E {3}/m.test(text);
  return text.replace(isPytest ? /^ {4}.*\n?/gm : /^ +\d+ \|.*\n?/gm, "");
}

/**
 * Surefire, PHPUnit, unittest's runners and others write `<error>` for any exception that is not a failed
 * assertion, which is the code's failure. Only two writers use it for a test that was never assessed:
 * pytest for its fixtures, and evalfarm's own export, which gives the attempt's status as the type.
 */
function isHarnessError(testcase: XmlElement, suite: XmlElement): boolean {
  const { message = "", type } = childrenOf(testcase, "error")[0]?.attributes ?? {};
  if (FIXTURE_ERROR.test(message)) return !WORKER_CRASH.test(message);
  return type === "error" && testcase.attributes["classname"] === suite.attributes["name"];
}

/** One run of a test, as its runner counts it. */
export interface TestRun {
  testcase: XmlElement;
  suite: XmlElement;
  /** Failed tries that the runner wrote as elements of their own. */
  supersededTries: number;
}

export function toAttempt(run: TestRun, id: string, repeat: number): ImportedAttempt {
  const { testcase, suite, supersededTries } = run;
  const kind = kindOf(testcase);
  const threw = kind === "error" && !isHarnessError(testcase, suite);
  const pass = kind === "passed" || (kind === "failure" || threw ? false : null);
  const failedTries = supersededTries + childrenOf(testcase, ...RERUN_TAGS).length;
  const reason = reasonOf(testcase, kind, failedTries);
  const retried = failedTries > 0 && { failed_tries: failedTries };
  const checks = { [CHECK]: { pass, ...(reason !== "" && { reason }), ...retried } };
  return {
    case_id: id,
    repeat,
    status: statusOf(checks),
    checks,
    message: pass === null ? reason : null,
    output: childrenOf(testcase, "system-out", "system-err")
      .map(({ text }) => text.trim())
      .filter(Boolean)
      .join("\n"),
    transcript: null,
    duration_ms: durationOf(testcase.attributes["time"] ?? ""),
    usage: null,
    cost_usd: null,
    stop_reason: kind === "skipped" ? SKIPPED : threw ? THREW : null,
    model: null,
  };
}

function reasonOf(testcase: XmlElement, kind: Kind, failedTries: number): string {
  const evidence = (...tags: string[]): string => evidenceOf(childrenOf(testcase, ...tags));
  switch (kind) {
    case "passed":
      if (failedTries === 0) return "";
      return `Passed only on run ${failedTries + 1}. ${evidence(...RERUN_TAGS)}`.trim();
    case "failure":
      return evidence("failure", "error");
    case "error":
      return evidence("error") || "The test ended in an error.";
    case "skipped": {
      const type = childrenOf(testcase, "skipped")[0]?.attributes["type"];
      const how = type === "todo" || type === "pytest.xfail" ? ` (${type})` : "";
      // Node's message for a bare skip or todo is "true".
      const why = evidence("skipped").replace(/^true$/, "") || testcase.attributes["status"];
      return `The test was skipped${how}${why ? `: ${why}` : "."}`;
    }
  }
}

/** Older releases of Surefire group the thousands, as in 1,234.5. */
function durationOf(seconds: string): number | null {
  const value = Number(seconds.includes(".") ? seconds.replaceAll(",", "") : seconds);
  return seconds.trim() !== "" && Number.isFinite(value) && value >= 0 ? Math.round(value * 1000) : null;
}
