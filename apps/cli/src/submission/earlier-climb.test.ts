import type { Tree } from "@evalfarm/protocol";
import type { EarlierClimb } from "@evalfarm/run-folder";
import { expect, test } from "vitest";
import { startingPoint } from "./earlier-climb.ts";

const prompt = (hash: string): Tree => [
  { kind: "file", path: "prompt.md", hash, size: 1, executable: false },
];
const climb = (merge_recommended: boolean) =>
  ({ original: prompt("original"), kept: prompt("kept"), merge_recommended }) as EarlierClimb;

test.each([
  ["has the earlier edit", "kept", false, { expected: prompt("kept"), unmergedEdits: false }],
  ["lacks a recommended edit", "original", true, { expected: prompt("original"), unmergedEdits: false }],
  ["lacks an edit that no verdict recommended", "original", false, { unmergedEdits: true }],
])("--from starts at the kept version when the user's folder %s", (_, onDisk, isRecommended, expected) => {
  expect(startingPoint(prompt(onDisk), climb(isRecommended), null)).toMatchObject({
    workspace: prompt("kept"),
    ...expected,
  });
});

test("--from never expects the user's own edit, so a merge cannot overwrite it", () => {
  const { expected, notices } = startingPoint(prompt("mine"), climb(true), null);

  expect(expected).toEqual(prompt("kept"));
  expect(notices).toContainEqual(expect.stringContaining("Your own changes to prompt.md"));
});
