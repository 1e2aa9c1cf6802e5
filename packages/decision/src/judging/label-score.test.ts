import type { GradeLabel } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { scoreLabels } from "./label-score.ts";

function label(by: string, case_id: string, recorded: string, verdict: string | null, day = 1) {
  const attempt = { version: "", measurement: "", variant: "v", case_id, repeat: 1 };
  return { ...attempt, by, recorded, verdict, note: "", at: `2026-01-0${day}T00:00:00.000Z` } as GradeLabel;
}

test("each person's last word counts, and disagreements bound the agreement over all grades", () => {
  const labels = [
    label("a", "undone", "pass", null, 2),
    label("a", "undone", "pass", "fail"),
    label("a", "x", "pass", "fail"),
    label("a", "x", "pass", "fail"),
    label("a", "y", "fail", "pass"),
    label("a", "z", "pass", "pass"),
    label("b", "x", "pass", "pass"),
    label("b", "y", "fail", "pass"),
  ];
  const score = scoreLabels({ run: "r", graded: 20, labels });
  expect(score.judges).toEqual([
    { name: "a", labelled: 3, agreed: 1, wrong_passes: 1, wrong_fails: 1, agreement_at_most: 0.9 },
    { name: "b", labelled: 2, agreed: 1, wrong_passes: 0, wrong_fails: 1, agreement_at_most: 0.95 },
  ]);
  expect(score.between_judges).toEqual([{ judges: ["a", "b"], count: 1, of: 2 }]);
  expect(score.disagreements.map(({ case_id, by }) => case_id + by)).toEqual(["xa", "xb", "ya", "yb"]);
});
