import { expect, test } from "vitest";
import { distinctScan, groupScan, mostCommon, scanCases, together } from "./scan.ts";

const casesOf = (inputs: string[]) => inputs.map((input, at) => ({ id: `${at % 2}`, input, fields: {} }));
const keyOf = ({ input }) => input || null;

test("scans that share passes group by key, count distinct values, and give a tie to the first to reach it", () => {
  const [all, distinct, common] = scanCases(
    casesOf(["a", "b", "", "b", "a"]),
    together(
      groupScan(keyOf),
      distinctScan(({ id, input }) => [id, JSON.stringify(input)]),
      mostCommon(keyOf),
    ),
  );
  expect([...all.groups]).toEqual([0, 1, -1, 1, 0]);
  expect([...all.sizes]).toEqual([2, 2, 0, 0, 0]);
  expect([...distinct.sizes]).toEqual([2, 1, 0, 0, 0]);
  expect(common).toEqual({ key: "b", count: 2 });
});

test("keys that differ little stay apart", () => {
  const inputs = Array.from({ length: 200_000 }, (_, at) => `case ${at}`);
  expect(new Set(scanCases(casesOf(inputs), groupScan(keyOf)).sizes)).toEqual(new Set([1]));
});
