import { pluralize } from "@evalfarm/util";
import type { JSX } from "preact";
import { passes } from "../diff-report.ts";
import type { DiffBody } from "../pages/page.ts";
import { closedNote, isUnseen } from "../unseen.ts";
import { CaseLink } from "./cases/links.tsx";
import { Badge, Section } from "./parts/basics.tsx";
import { ChangeTable } from "./cases/change-table.tsx";
import { DataTable } from "./parts/data-table.tsx";
import { spaced } from "./parts/format.ts";

export function DiffView({ columns, comparison, splits, changes, changeCount }: DiffBody): JSX.Element {
  const bySplit = (["tuning", "held_out", "sealed"] as const).flatMap((split) => {
    const change = splits[split];
    return change ? { split, change, columns } : [];
  });
  const among = { column: columns.later, against: columns.earlier };
  const more =
    changeCount > changes.length
      ? ` These are ${changes.length} of ${pluralize(changeCount, "change")}.`
      : "";
  return (
    <>
      <Section title="Pass rates">
        <ChangeTable
          name="Pass rates"
          sides={["Baseline", "Current"]}
          rows={[{ change: comparison, columns }, ...bySplit]}
        />
      </Section>
      {changes.length > 0 && (
        <Section title="Checks that changed" hint={`The worst come first.${more}`}>
          <DataTable
            name="Checks that changed"
            noun="changes"
            rows={changes}
            columns={[
              { name: "Case", cell: ({ case_id }) => <CaseLink id={case_id} among={among} /> },
              { name: "Check", kind: "prose", cell: ({ check }) => check },
              {
                name: "Change",
                cell: ({ kind }) => (
                  <Badge tone={kind === "improved" ? "good" : kind === "added" ? "plain" : "bad"}>
                    {spaced(kind)}
                  </Badge>
                ),
              },
              { name: "Baseline", cell: ({ baseline }) => passes(baseline) },
              { name: "Current", cell: ({ current }) => passes(current) },
              {
                name: "Evidence",
                kind: "prose",
                cell: ({ split, evidence }) =>
                  isUnseen(split) ? <i class="hint">{closedNote(split)}</i> : evidence,
              },
            ]}
          />
        </Section>
      )}
    </>
  );
}
