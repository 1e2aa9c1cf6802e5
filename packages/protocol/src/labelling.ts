// The report's page bundles this file, so it imports no schema.
import { compareText } from "@evalfarm/util";
import type { Attempt } from "./attempts.ts";
import type { GradeLabel, LabelDraft } from "./grade-labels.ts";

type Named = Pick<Attempt, "case_id" | "repeat"> &
  Partial<Pick<Attempt, "version" | "measurement" | "variant">>;

/** Identifies an attempt within its run. */
export function attemptKey({ version = "", measurement = "", variant = "", case_id, repeat }: Named): string {
  return JSON.stringify([version, measurement, variant, case_id, repeat]);
}

export function labelOf(
  attempt: Named & Pick<Attempt, "status">,
  draft: LabelDraft,
  by: string | null,
): GradeLabel {
  const { version = "", measurement = "", variant = "", case_id, repeat, status } = attempt;
  const recorded = status === "passed" ? "pass" : "fail";
  return {
    version,
    measurement,
    variant,
    case_id,
    repeat,
    recorded,
    ...draft,
    by,
    at: new Date().toISOString(),
  };
}

/** Each person's last word on each attempt, unless that took their label back. */
export function standingLabels(labels: readonly GradeLabel[]): GradeLabel[] {
  const inOrder = labels.toSorted((a, b) => compareText(a.at, b.at));
  const last = new Map(inOrder.map((label) => [`${attemptKey(label)} ${label.by}`, label]));
  return [...last.values()].filter(({ verdict }) => verdict !== null);
}
