import type { Finding } from "@evalfarm/protocol";
import type { JSX } from "preact";
import type { Page } from "../pages/page.ts";
import type { Table } from "../report.ts";
import { CasesView } from "./cases/cases-view.tsx";
import { CASES_ID, CaseLinks, CasesLink, withFilter } from "./cases/links.tsx";
import { ClimbView } from "./climb/climb-view.tsx";
import { DiffView } from "./diff-view.tsx";
import { HealthView } from "./health-view.tsx";
import { Badge, BulletList, Section } from "./parts/basics.tsx";
import { capitalised } from "./parts/format.ts";
import { Link, useHashParams } from "./router.tsx";
import { SlicesView } from "./slices-view.tsx";
import type { AttemptSource } from "./source.ts";
import "./style.css";
import { SweepView } from "./sweep/sweep-view.tsx";
import { TableSection } from "./parts/data-table.tsx";

const COLUMN_NOUNS = {
  sweep: "Variant",
  climb: "Version",
  diff: "Result",
  health: "Result",
  cases: "Result",
} as const;

const CLIMB_LEGEND =
  "A version is named by its step. Brackets name another measurement, such as the final test. A lost race opens from its step.";

function Body({
  body,
  isPartial,
}: {
  body: NonNullable<Page["body"]>;
  isPartial?: true;
}): JSX.Element | null {
  switch (body.kind) {
    case "sweep":
      return <SweepView {...body} isPartial={isPartial} />;
    case "climb":
      return <ClimbView {...body} />;
    case "diff":
      return <DiffView {...body} />;
    case "health":
      return <HealthView {...body} />;
    case "cases":
      return null;
  }
}

function Findings({ findings }: { findings: readonly Finding[] }): JSX.Element {
  return (
    <Section title="Findings" hint="What may make a score mislead, and what to do next.">
      {findings.map(({ id, severity, message, cases }) => (
        <article class="card" aria-label={id}>
          <h3>
            {id} <Badge tone={severity === "warning" ? "warning" : "plain"}>{severity}</Badge>
          </h3>
          <p>{message}</p>
          {cases.length > 0 && <CaseLinks ids={cases} />}
        </article>
      ))}
    </Section>
  );
}

function PlainTable({ caption, header, rows }: Table): JSX.Element {
  const columns = header.map((name, index) => ({
    name: capitalised(name),
    kind: "prose" as const,
    cell: (row: string[]) => row[index],
  }));
  return <TableSection name={caption} rows={rows} columns={columns} />;
}

interface ReportViewProps {
  page: Page;
  source: AttemptSource;
  /** Whether attempts are still arriving. */
  isLive?: boolean;
  /** Changes when the attempts have. */
  version?: string;
}

/** A report, as both `index.html` and the dashboard show it. */
export function ReportView({ page, source, isLive = false, version }: ReportViewProps): JSX.Element {
  const { title, verdict, reasons, body, slices, findings, tables, notes } = page;
  const params = useHashParams();
  // A review has no `hidden`, and its columns are named after files.
  const legend = body?.kind === "climb" && body.hidden ? CLIMB_LEGEND : "";
  return (
    <>
      <header class={`verdict ${verdict.tone}`}>
        <h1>{title}</h1>
        <p class="sentence">{verdict.sentence}</p>
        <BulletList lines={reasons} />
        {body && (
          <span class="ids">
            <CasesLink to={{}}>Read the cases</CasesLink>
            <Link to={{ ...withFilter(params, {}), layout: "grid" }} at={CASES_ID}>
              Grid of cases by {COLUMN_NOUNS[body.kind].toLowerCase()}
            </Link>
          </span>
        )}
      </header>
      {body && <Body body={body} isPartial={page.isPartial} />}
      {slices && <SlicesView {...slices} />}
      {findings.length > 0 && <Findings findings={findings} />}
      {tables.map((table) => (
        <PlainTable {...table} />
      ))}
      {notes.length > 0 && (
        <Section title="Notes">
          <BulletList lines={notes} />
        </Section>
      )}
      {body && (
        <CasesView
          source={source}
          noun={COLUMN_NOUNS[body.kind]}
          legend={legend}
          counting={page.counting}
          isLive={isLive}
          version={version}
        />
      )}
    </>
  );
}
