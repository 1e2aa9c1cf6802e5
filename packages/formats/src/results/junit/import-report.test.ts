import { SKIPPED, THREW } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { expect, test } from "vitest";
import { parseResults } from "../parse-results.ts";

const parse = (xml: string) =>
  parseResults(Buffer.from(xml), { name: "out.xml", threshold: 1, format: "auto" });
const suite = (body: string, name = "s") => `<testsuite name="${name}">${body}</testsuite>`;
const testcase = (body = "", attributes = "") =>
  `<testcase classname="c" name="t" ${attributes}>${body}</testcase>`;
const only = async (body: string, attributes = "") =>
  (await parse(suite(testcase(body, attributes)))).attempts[0]!;

test("reads a failure, with its evidence", async () => {
  const body = '<failure message="1 &lt; 2"><![CDATA[at <x>]]></failure><system-out>\nsaid\n</system-out>';
  expect(await parse(suite(testcase(body, 'time="1,200.5"')))).toEqual({
    format: "junit",
    fromSuite: true,
    incomplete: null,
    cases: [{ id: "c::t", input: "c::t", fields: {} }],
    attempts: [
      {
        case_id: "c::t",
        repeat: 1,
        status: "failed",
        checks: { test: { pass: false, reason: "1 < 2\nat <x>" } },
        message: null,
        output: "said",
        transcript: null,
        duration_ms: 1_200_500,
        usage: null,
        cost_usd: null,
        stop_reason: null,
        model: null,
      },
    ],
  });
});

test.each([
  ["", 'status="run"', "passed", null],
  ["", 'status="fail"', "failed", null],
  ["", 'status="disabled"', "error", SKIPPED],
  ["", 'status="run" result="skipped"', "error", SKIPPED],
  ["<error/>", "", "failed", THREW],
  ['<error type="java.lang.IllegalStateException" message="no cart"/>', "", "failed", THREW],
  ['<error type="error" message="unpack requires 4 bytes"/>', "", "failed", THREW],
  ["", 'status="error"', "failed", THREW],
  ['<error message="failed on setup with &quot;OSError&quot;"/>', "", "error", null],
  ['<error message="test teardown failure"/>', "", "error", null],
  [`<error message="failed on setup with worker 'gw1' crashed while running 't'"/>`, "", "failed", THREW],
  ["<error/><failure/>", "", "failed", null],
  ["<failure/><rerunFailure/><rerunFailure/>", "", "failed", null],
  ["<flakyFailure><stackTrace>x</stackTrace></flakyFailure>", "", "passed", null],
  ['<skipped type="todo"/><failure/>', "", "error", SKIPPED],
])("%s %s is %s", async (body, attributes, status, stop_reason) => {
  expect(await only(body, attributes)).toMatchObject({ status, stop_reason, duration_ms: null });
});

test("says why a test was skipped, and that one passed only when run again", async () => {
  expect(await only('<skipped message="no GPU"/>')).toMatchObject({
    message: "The test was skipped: no GPU",
    checks: { test: { pass: null } },
  });
  expect((await only('<flakyError message="reset"/>')).checks["test"]!.reason).toBe(
    "Passed only on run 2. reset",
  );
});

test("an error in evalfarm's own export stays unassessed", async () => {
  const { attempts } = await parse(suite(testcase('<error type="error" message="503"/>'), "c"));
  expect(attempts).toMatchObject([{ status: "error", message: "503" }]);
});

test.each([
  ["", undefined],
  ["<flakyFailure/><flakyError/>", 2],
  ["<failure/><rerunFailure/><rerunError/>", 2],
  ["<error/><rerunError/>", 1],
])("%s shows %s failed tries before the last", async (body, tries) => {
  expect((await only(body)).checks["test"]!.failed_tries).toBe(tries);
});

test("tests of one name are separate cases in different suites, and repeats within one suite", async () => {
  const inner = suite(testcase() + testcase("<failure/>"), "b");
  const { attempts } = await parse(
    `<testsuites name="all">${suite(testcase() + inner, "a")}<testcase name=" alone"/></testsuites>`,
  );
  expect(attempts.map(({ case_id, repeat }) => [case_id, repeat])).toEqual([
    ["a::c::t", 1],
    ["a::b::c::t", 1],
    ["a::b::c::t", 2],
    ["alone", 1],
  ]);
});

test("pytest's failure and its teardown error are one attempt", async () => {
  const teardown = testcase('<error message="failed on teardown with x"/>');
  const { attempts } = await parse(suite(testcase('<failure message="no"/>') + teardown));
  expect(attempts).toMatchObject([
    { status: "failed", checks: { test: { reason: "no\nfailed on teardown with x" } } },
  ]);
});

test("the tries of a test that pytest ran again are one attempt, with the last outcome", async () => {
  const report = (tests: number, last: string) =>
    parse(
      `<testsuite name="pytest" tests="${tests}">${testcase() + testcase() + testcase(last)}</testsuite>`,
    );
  const statuses = async (...args: Parameters<typeof report>) =>
    (await report(...args)).attempts.map(({ status }) => status);
  expect(await statuses(1, "<failure/>")).toEqual(["failed"]);
  expect(await statuses(1, "")).toEqual(["passed"]);
  expect((await report(1, "")).attempts[0]!.checks["test"]!.failed_tries).toBe(2);
  expect(await statuses(3, "<failure/>")).toEqual(["passed", "passed", "failed"]);
});

test.each([
  ["router", true],
  ["router &quot;before all&quot; hook for &quot;a&quot;", true],
  [" Test execution failure: could be caused by test hooks like 'afterAll'.", true],
  ["billing", false],
])("a failed %s is a hook and no case: %s", async (name, isHook) => {
  const failed = `<testcase name="${name}"><failure message="db down"/></testcase>`;
  const { incomplete, cases } = await parse(suite(`<testcase name="router &gt; a"/>${failed}`));
  expect(incomplete).toEqual(isHook ? expect.stringMatching(/a hook failed.*db down/) : null);
  expect(cases).toHaveLength(isHook ? 1 : 2);
});

test.each([
  [
    "q = 'mine'\n    @mark(['mine', 'held out'])\n>       assert f(q)\nE       assert 0",
    "q = 'mine'\n>       assert f(q)\nE       assert 0",
  ],
  [
    "Error\n    1 | ['held out'],\n  > 2 | expect(f(q))\n    at a.js:2",
    "Error\n  > 2 | expect(f(q))\n    at a.js:2",
  ],
])("quoted source, which may contain other cases, is left out of the evidence (%#)", async (text, reason) => {
  expect((await only(`<failure>${text}</failure>`)).checks["test"]!.reason).toBe(reason);
});

test("terminal output that XML forbids is dropped", async () => {
  const attempt = await only(
    "<failure>\x1b[31mred&#27;[0m\0&#x7; a[b[0]]>1 &#55357;&#56832;&#233;</failure>",
  );
  expect(attempt.checks["test"]!.reason).toBe("red a[b[0]]>1 😀é");
});

test.each([
  [
    '<testcase classname="" name="test_b"><error message="collection failure">ImportError</error></testcase>',
    /test_b.*ImportError/,
  ],
  ['<testcase time="0.000"/>', /interrupted/],
  ['<testcase classname="pytest" name="internal"><error/></testcase>', /pytest internal/],
  [suite('<testcase classname="a.test.ts" name="a.test.ts"><failure/></testcase>', "a.test.ts"), /a.test.ts/],
  ['<testcase classname="test" name="/a.mjs"><failure message="test failed"/></testcase>', /a.mjs/],
  ['<testcase classname="pkg" name="[build failed]"><error message="Build error"/></testcase>', /pkg/],
  ['<testcase classname="a.B" name="initializationError"><failure/></testcase>', /a.B/],
  ['<testsuite name="broken" errors="1"/>', /broken/],
])("%s shows that tests are missing", async (gap, why) => {
  const { incomplete, cases } = await parse(suite(testcase() + gap));
  expect(incomplete).toMatch(why);
  expect(cases).toHaveLength(1);
  await expect(parse(suite(gap))).rejects.toThrow(why);
});

test("is refused wherever it is cut off", async () => {
  const whole = `<?xml version="1.0"?><testsuites>${suite(testcase() + testcase("<failure>a &amp; b</failure>"))}</testsuites>`;
  for (let length = 0; length < whole.length; length += 1) {
    await expect(parse(whole.slice(0, length))).rejects.toThrow(/cut off/);
  }
});

test.each([
  ["<testsuites/>", /no test cases/],
  ["<html></html>", /its root is <html>/],
  [`<!DOCTYPE t [<!ENTITY a "aa">]>${suite(testcase("&a;"))}`, /entities, which are never expanded/],
  ["<testsuite>".repeat(5000), /nested more than 100/],
])("an invalid file is refused, and not read as empty (%#)", async (xml, message) => {
  await expect(parse(xml)).rejects.toThrow(UserError);
  await expect(parse(xml)).rejects.toThrow(message);
});
