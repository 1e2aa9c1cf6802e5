import type { ImportedResults } from "@evalfarm/protocol";
import { UserError, groupBy } from "@evalfarm/util";
import { distinctNames } from "../distinct-names.ts";
import { supersededTries, withTeardownsJoined } from "./extra-elements.ts";
import { type MissingTests, failedHooks, missingTestsOf, suiteDidNotRun } from "./missing-tests.ts";
import { type TestRun, toAttempt } from "./outcome.ts";
import { type XmlElement, parseXml } from "./xml.ts";

const SUITE_TAGS = ["testsuites", "testsuite"];

interface Test extends TestRun {
  /** `classname::name`. */
  name: string;
  /** The enclosing suites' names, each followed by `::`. */
  suites: string;
}

export function importJunit(text: string, name: string): ImportedResults {
  const root = parseXml(text, name);
  if (!SUITE_TAGS.includes(root.tag)) {
    throw new UserError(
      `${name} is XML, but not JUnit's: its root is <${root.tag}>, not <testsuites> or <testsuite>. Use the test runner's JUnit reporter.`,
    );
  }
  const { tests, gaps } = collect(root);
  const gap = gaps[0]?.reason ?? null;
  const failedModules = gaps.flatMap(({ module }) => module ?? []);
  const incomplete = gaps.length > 1 ? `${gap}, and ${gaps.length - 1} more like it` : gap;
  if (tests.length === 0) {
    const fix = incomplete
      ? `Fix the suite and run it again: ${incomplete}.`
      : "Check that the runner finds the tests, and that no filter leaves them all out.";
    throw new UserError(`${name} has no test cases. ${fix}`);
  }

  const distinct = distinctNames();
  const cases = [...groupBy(tests, (test) => test.name)].flatMap(([plain, sameName]) => {
    const bySuites = groupBy(sameName, (test) => test.suites);
    return [...bySuites].map(([suites, runs]) => ({
      id: distinct(bySuites.size > 1 ? suites + plain : plain),
      runs: withTeardownsJoined(runs),
    }));
  });
  return {
    format: "junit",
    fromSuite: true,
    incomplete,
    ...(gaps.length > 0 && failedModules.length === gaps.length && { failedModules }),
    // A report says nothing of a test's input but its name.
    cases: cases.map(({ id }) => ({ id, input: id, fields: {} })),
    attempts: cases.flatMap(({ id, runs }) => runs.map((run, index) => toAttempt(run, id, index + 1))),
  };
}

function collect(root: XmlElement): { tests: Test[]; gaps: MissingTests[] } {
  const tests: Test[] = [];
  const gaps: MissingTests[] = [];
  const visit = (suite: XmlElement, outer: string): void => {
    const title = suite.tag === "testsuite" && suite.attributes["name"]?.trim();
    const suites = title ? `${outer}${title}::` : outer;
    const failure = suiteDidNotRun(suite);
    if (failure) gaps.push(failure);
    const [superseded, hooks] = [supersededTries(suite), failedHooks(suite)];
    const tries = new Map<string, number>();
    for (const element of suite.children) {
      if (SUITE_TAGS.includes(element.tag)) visit(element, suites);
      if (element.tag !== "testcase") continue;
      const name = nameOf(element);
      const earlier = tries.get(name) ?? 0;
      if (superseded.has(element)) {
        tries.set(name, earlier + 1);
        continue;
      }
      tries.delete(name);
      const gap = hooks.get(element) ?? missingTestsOf(element, suite);
      if (gap) gaps.push(gap);
      else tests.push({ name, suites, testcase: element, suite, supersededTries: earlier });
    }
  };
  visit(root, "");
  return { tests, gaps };
}

function nameOf({ attributes: { classname, name } }: XmlElement): string {
  return [classname?.trim(), name?.trim()].filter(Boolean).join("::") || "unnamed";
}
