import { expect, test } from "vitest";
import { type ExecutedTest, testsLostToCode, testsLostToConfig } from "./report.ts";

const ran = (...names: string[]): ExecutedTest[] => names.map((name) => ({ name, repeat: 1, passed: true }));
const failed = (name: string): ExecutedTest => ({ name, repeat: 1, passed: false });

test.each([
  ["t::test_reads[csv]", "t::test_reads[a[0]]"],
  ["shop::TestReads/csv", "shop::TestReads/xls"],
])(
  "a code change may drop a passing parameter beside %s, but not a failing one, and a config change may drop none",
  (kept, dropped) => {
    expect(testsLostToCode(ran(kept), ran(kept, dropped))).toBeNull();
    expect(testsLostToCode(ran(kept), [...ran(kept), failed(dropped)])).toMatch(/only 1 of 2 tests/);
    expect(testsLostToConfig(ran(kept), ran(kept, dropped))).toMatch(/only 1 of 2 tests/);
  },
);

test("more parameters of one test do not make up for another", () => {
  const padded = ran("t::test_odd[1]", "t::test_odd[3]", "t::test_odd[5]");
  expect(testsLostToCode(padded, ran("t::test_odd[1]", "t::test_even"))).toMatch(/only 1 of 2 tests/);
});

test("a code change may rename a test, but a config change may not swap one test for another", () => {
  expect(testsLostToCode(ran("reads yaml"), [failed("reads yml")])).toBeNull();
  expect(testsLostToConfig(ran("odd", "filler"), ran("odd", "even"))).toMatch(/from running: .*even/);
  expect(testsLostToConfig(ran("t::test_id[7f3a]"), ran("t::test_id[09bc]"))).toBeNull();
});
