import { type TestRun, kindOf } from "./outcome.ts";
import { type XmlElement, childrenOf } from "./xml.ts";

// pytest can write several elements for a test that is one attempt.

const TEARDOWN = /^(failed on teardown|test teardown failure)/;

function failedInTeardown(testcase: XmlElement): boolean {
  return TEARDOWN.test(childrenOf(testcase, "error")[0]?.attributes["message"] ?? "");
}

/**
 * A rerun plugin writes each failed try as a bare element, which looks like a pass. The only sign is
 * that the suite leaves these out of its count, to which a teardown error can add one.
 */
export function supersededTries(suite: XmlElement): Set<XmlElement> {
  const testcases = childrenOf(suite, "testcase");
  const maxCount = testcases.length + testcases.filter(failedInTeardown).length;
  if (!(Number(suite.attributes["tests"]) < maxCount)) return new Set();
  const keyOf = ({ attributes }: XmlElement): string => `${attributes["classname"]}::${attributes["name"]}`;
  const last = new Map(testcases.map((testcase) => [keyOf(testcase), testcase]));
  return new Set(
    testcases.filter((testcase) => kindOf(testcase) === "passed" && last.get(keyOf(testcase)) !== testcase),
  );
}

/** A test that fails, and whose teardown then fails too, is two elements. */
export function withTeardownsJoined(written: readonly TestRun[]): TestRun[] {
  const runs: TestRun[] = [];
  for (const run of written) {
    const last = runs.at(-1);
    const previous = last?.testcase;
    const hasFailed =
      previous && kindOf(previous) === "failure" && childrenOf(previous, "error").length === 0;
    if (last && hasFailed && failedInTeardown(run.testcase)) {
      const children = [...previous.children, ...run.testcase.children];
      runs[runs.length - 1] = { ...last, testcase: { ...previous, children } };
    } else {
      runs.push(run);
    }
  }
  return runs;
}
