import { versionOf } from "@evalfarm/protocol";
import type { JSX } from "preact";
import { describeBasis } from "../../changes.ts";
import { MAX_UNFOLDED, lostRace } from "../../climb-steps.ts";
import type { ClimbBody } from "../../pages/page.ts";
import type { Table } from "../../report.ts";
import { Section } from "../parts/basics.tsx";
import { ChangeTable } from "../cases/change-table.tsx";
import { GuardrailTable } from "../cases/guardrail-table.tsx";
import { DataTable } from "../parts/data-table.tsx";
import { usePages } from "../parts/pager.tsx";
import { capitalised } from "../parts/format.ts";
import { Link, useHashParams } from "../router.tsx";
import { CandidateTree, STEPS_ID } from "./candidate-tree.tsx";
import "./climb.css";
import { ExcerptView } from "./excerpt-view.tsx";
import { FrontierView } from "./frontier-view.tsx";
import { ProgressCharts } from "./progress-charts.tsx";
import { StepCard } from "./step-card.tsx";

const STEPS_PER_PAGE = 10;

function FinalTest({ final, finalColumns, looks }: ClimbBody): JSX.Element | null {
  if (!final || !finalColumns) {
    return null;
  }
  const splits = ["sealed", "held_out", "tuning"] as const;
  const rows = splits.map((split) => ({ split, change: final[split], columns: finalColumns[split] }));
  const basis = describeBasis(final.headline);
  return (
    <Section title="Final test" hint={`The recommendation, ${final.recommendation}, rests on ${basis}.`}>
      <ChangeTable
        name="Final test"
        sides={["Baseline", "Kept version"]}
        rows={rows}
        isNamed={final.objective !== undefined}
      />
      <GuardrailTable
        name="Guardrails"
        results={final.guardrails}
        columnsOf={() => finalColumns[final.headline.splits.at(-1) ?? "held_out"]}
        isFinal
      />
      {looks.map((line) => (
        <p class="hint">{line}</p>
      ))}
    </Section>
  );
}

function HiddenFiles({ files }: { files: readonly string[] }): JSX.Element {
  const columns = [{ name: "File", cell: String }];
  return (
    <Section title="Hidden from the proposer">
      <p>
        Its brief held no held-out or sealed case, output or score.{" "}
        {files.length > 0
          ? "Nor did it get these files of the workspace:"
          : "No file of the workspace was hidden."}
      </p>
      {files.length > 0 && <DataTable name="Hidden files" noun="files" rows={files} columns={columns} />}
    </Section>
  );
}

function Outcomes({ caption, header, rows }: Table): JSX.Element {
  const columns = header.map((name, index) => ({
    name: capitalised(name),
    kind: index > 0 ? ("figure" as const) : undefined,
    cell: (row: string[]) => row[index],
  }));
  return (
    <div class="outcomes">
      <h3>{caption}</h3>
      <DataTable name={caption} rows={rows} columns={columns} />
    </div>
  );
}

/** The step that the reader chose in the tree, or else all but a long climb's lost races. */
function Steps({ steps, baseline }: ClimbBody): JSX.Element {
  const params = useHashParams();
  const chosen = steps.find((step) => versionOf(step) === params.step);
  const listed = steps.filter((step) => steps.length <= MAX_UNFOLDED || !lostRace(step));
  const { shown, pager } = usePages(listed, STEPS_PER_PAGE, "steps");
  const hint =
    !chosen && listed.length < steps.length ? "Candidates that lost their race open from the tree." : "";
  return (
    <Section title="Steps" id={STEPS_ID} hint={hint}>
      {chosen ? (
        <Link to={{ ...params, step: undefined }} at={STEPS_ID}>
          Show all steps
        </Link>
      ) : (
        pager
      )}
      {(chosen ? [chosen] : shown).map((step) => (
        <StepCard key={versionOf(step)} step={step} baseline={baseline} />
      ))}
    </Section>
  );
}

export function ClimbView(body: ClimbBody): JSX.Element {
  const { noise, steps, baseline, final, hidden, diff, search, frontier, todo } = body;
  const columnOf = (version: string): string =>
    steps.find((step) => versionOf(step) === version)?.columns?.later ?? baseline;
  return (
    <>
      {todo.map((line) => (
        <p class="notice warning">{line}</p>
      ))}
      <FinalTest {...body} />
      {frontier && <FrontierView {...frontier} columnOf={columnOf} />}
      {noise && (
        <Section title="The search">
          {search && <p>{search.summary}</p>}
          <ProgressCharts noise={noise} steps={steps} total={search?.total ?? null} />
          {search?.outcomes && <Outcomes {...search.outcomes} />}
        </Section>
      )}
      {steps.length > 0 && (
        <>
          <CandidateTree steps={steps} />
          <Steps {...body} />
        </>
      )}
      {noise && hidden && <HiddenFiles files={hidden} />}
      {diff && (
        <Section title={final ? "Final diff" : "What is kept so far"}>
          <ExcerptView {...diff} />
        </Section>
      )}
    </>
  );
}
