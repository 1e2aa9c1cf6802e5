import { MOVE_CAUSES, type Regrade } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { changeTable } from "./changes.ts";
import type { Table } from "./report.ts";

const MAX_ROWS = 50;

const CAUSES = {
  grader: "because the grader changed",
  expected: "whose expected answer changed",
  assessment: "that only one of the gradings has a verdict on",
} as const;

export function regradeSentence({ moved }: Regrade): string {
  const parts = MOVE_CAUSES.filter((cause) => moved[cause] > 0).map(
    (cause) => `${pluralize(moved[cause], "attempt")} ${CAUSES[cause]}`,
  );
  return `The app did not run. ${parts.length > 0 ? `Moved: ${parts.join("; ")}.` : "No attempt moved."}`;
}

export function regradeTables({ variants, moves }: Regrade): Table[] {
  const rates = changeTable(
    "The same outputs, graded before and now",
    "now",
    Object.fromEntries(variants.map((change) => [change.name, change])),
  );
  const rows = moves
    .slice(0, MAX_ROWS)
    .map(({ cause, variant, case_id, repeat, before, after, reason }) => [
      cause,
      variant,
      case_id,
      String(repeat),
      before,
      after,
      reason ?? "",
    ]);
  return [
    { ...rates, header: ["variant", "cases", "before (95% interval)", ...rates.header.slice(3)] },
    ...(rows.length > 0
      ? [
          {
            caption: "Attempts that moved",
            header: ["cause", "variant", "case", "repeat", "before", "now", "reason"],
            rows,
          },
        ]
      : []),
  ];
}
