import fc from "fast-check";
import { expect, test } from "vitest";
import { chooseAims } from "./aims.ts";

const failuresOf = (labels: string) =>
  labels.split("").map((label, at) => ({ id: `${label}${at}`, kind: "", label, shortfall: 1 }));
const labelsIn = (aims: (string[] | undefined)[]) =>
  aims
    .map((aim) =>
      aim!
        .map((id) => id[0])
        .sort()
        .join(""),
    )
    .sort();

test("a lone proposer with attempts to spare gets every failure", () => {
  expect(chooseAims(failuresOf("aab"), 1, 1, false)).toEqual([undefined]);
});

test.each([
  ["one cluster each", "abcabcaa", 3, ["aaaa", "bb", "cc"]],
  ["small clusters share a proposer", "abcabcaa", 2, ["aaaa", "bbcc"]],
  ["the largest cluster is split if there are too few", "aaaabb", 3, ["aa", "aa", "bb"]],
  ["labels that no two share are no clusters", "aawxy", 2, ["aa", "wxy"]],
  ["a lone failure goes to all", "a", 2, ["a", "a"]],
])("%s", (_, labels, count, expected) => {
  expect(labelsIn(chooseAims(failuresOf(labels), count, 1, false))).toEqual(expected);
});

test("where proposals are many, each gets a few failures of one cluster, and in time all get their turn", () => {
  const failures = failuresOf("aaaaaaaabbbbbb");
  const aims = Array.from({ length: 40 }, (_, at) => chooseAims(failures, 1, at + 1, true)).flat();
  expect(new Set(labelsIn(aims))).toEqual(new Set(["aaaa", "bbbb"]));
  expect(new Set(aims.flat()).size).toBe(failures.length);
});

test("proposers share the failures with none lost or given twice", () => {
  const property = fc.property(
    fc.stringMatching(/^[a-e]{6,30}$/),
    fc.integer({ min: 2, max: 6 }),
    (labels, count) => {
      const failures = failuresOf(labels);
      expect(
        chooseAims(failures, count, 1, false)
          .flatMap((aim) => aim!)
          .sort(),
      ).toEqual(failures.map(({ id }) => id).sort());
    },
  );
  fc.assert(property, { seed: 1 });
});
