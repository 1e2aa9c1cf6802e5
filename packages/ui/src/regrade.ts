import { MOVE_CAUSES, type Regrade } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { changeTable } from "./changes.ts";
import { MAX_ROWS, nonEmpty, tableOf, type Table } from "./report.ts";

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
  const changes = Object.fromEntries(variants.map((change) => [change.name, change]));
  const moved = tableOf("Attempts that moved", moves.slice(0, MAX_ROWS), {
    cause: ({ cause }) => cause,
    variant: ({ variant }) => variant,
    case: ({ case_id }) => case_id,
    repeat: ({ repeat }) => repeat,
    before: ({ before }) => before,
    now: ({ after }) => after,
    reason: ({ reason }) => reason,
  });
  const rates = changeTable("The same outputs, graded before and now", ["variant", "before", "now"], changes);
  return [rates, ...nonEmpty(moved)];
}
