import { SPLITS, isAppFailure } from "@evalfarm/protocol";
import { formatMeasure } from "@evalfarm/decision/figures";
import { LIMITS, pluralize, formatCount, percent, sum } from "@evalfarm/util";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { PairCounting } from "../../pages/page.ts";
import { closedNote, isUnseen } from "../../unseen.ts";
import { isRaceColumn } from "../../pages/columns.ts";
import type { Tone } from "../../report.ts";
import { ErrorNotice, ICONS, Section } from "../parts/basics.tsx";
import { type TableColumn, DataTable } from "../parts/data-table.tsx";
import { usePages } from "../parts/pager.tsx";
import { spaced } from "../parts/format.ts";
import { Link, type HashParams, useHashParams } from "../router.tsx";
import type { AttemptSource } from "../source.ts";
import { CaseDialog } from "../trace/case-dialog.tsx";
import { useAsync } from "../use-async.ts";
import { type AttemptPreview, CaseIndex, type CaseRow, SCORE_KEY, isFailure, meanOf } from "../case-index.ts";
import { FILTER_KEYS, columnsOf, filterCases, filteredKey, sortKey } from "./filter.ts";
import { Filters } from "./filters.tsx";
import { CaseLink, CASES_ID, CASES_PAGE } from "./links.tsx";
import { describeSlice, measureIn } from "./slice-filter.ts";
import { useOpenCase } from "./use-open-case.ts";

const LAYOUTS = { list: { columns: 8, rows: 50 }, grid: { columns: 12, rows: 200 } };
/** With more columns, there is no room for the start of each output. */
const MAX_WITH_OUTPUTS = 4;

function outcomeOf(attempts: readonly AttemptPreview[]): { tone: Tone; sign: string; text: string } {
  const passed = attempts.filter(({ status }) => status === "passed").length;
  const assessed = passed + attempts.filter(isFailure).length;
  const flags = new Set(
    attempts.flatMap((attempt) => [
      ...(isAppFailure(attempt.status) ? [spaced(attempt.status)] : []),
      ...(attempt.status === "error" ? ["unassessed"] : []),
      ...(attempt.truncated ? ["truncated"] : []),
    ]),
  );
  const text = [...(assessed > 0 ? [`${passed} of ${assessed}`] : []), ...flags].join(", ");
  if (passed > 0 && passed < assessed) {
    return { tone: "warning", sign: "~", text };
  }
  const tone = assessed === 0 ? "warning" : passed === 0 ? "bad" : "good";
  return { tone, sign: ICONS[tone], text };
}

/** As in "score 75.0% · wer 0.12". */
function describeValues(attempts: readonly AttemptPreview[], keys: readonly string[]): string {
  const described = keys.flatMap((key) => {
    const [mean, name] = [meanOf(attempts, key), key.slice(key.indexOf(":") + 1)];
    if (mean === null) {
      return [];
    }
    return `${name} ${key.startsWith("metric:") ? formatMeasure({ kind: "metric", name }, mean) : percent(mean)}`;
  });
  return described.join(" · ");
}

/** @param keys of the values to show beside each count. */
function attemptsColumn(
  name: string,
  params: HashParams,
  keys: readonly string[],
  hasOutput: boolean,
): TableColumn<CaseRow> {
  return {
    name,
    kind: "prose",
    cell({ id, cells }) {
      const attempts = cells.get(name);
      if (!attempts) {
        return <span class="hint">{params.by ? "not counted" : "not run"}</span>;
      }
      const { tone, sign, text } = outcomeOf(attempts);
      const to = { ...params, case: id, in: name };
      const sample = attempts.find(isFailure) ?? attempts[0];
      return (
        <>
          <Link to={to} class={`badge ${tone}`} label={`${text}: ${id} in ${name}`}>
            {sign} {text}
          </Link>
          {keys.length > 0 && <span class="hint"> {describeValues(attempts, keys)}</span>}
          {hasOutput && <div class="preview">{sample?.output.trim() || sample?.reason}</div>}
        </>
      );
    },
  };
}

function CaseName({ id, split, input }: CaseRow): JSX.Element {
  return (
    <div class="case">
      <CaseLink id={id} />
      <div class="preview">{isUnseen(split) ? <i>{closedNote(split)}</i> : input}</div>
    </div>
  );
}

interface CasesViewProps {
  source: AttemptSource;
  noun: string;
  /** Explains the columns' names, if they need it. */
  legend: string;
  counting: PairCounting | undefined;
  isLive: boolean;
  version: string | undefined;
}

/** Cases × columns, from the previews alone. A trace is loaded when it is opened. */
export function CasesView({ source, noun, legend, counting, isLive, version }: CasesViewProps): JSX.Element {
  const params = useHashParams();
  const { value: loaded, error } = useAsync<{ index: CaseIndex; isComplete: boolean }>(
    "previews",
    async (showPart, signal) => {
      const index = new CaseIndex();
      for await (const batch of source.previews()) {
        signal.throwIfAborted();
        index.add(batch);
        showPart({ index, isComplete: false });
      }
      return { index, isComplete: true };
    },
    isLive,
    version,
  );
  const layout = params.layout === "grid" ? "grid" : "list";
  const { index = new CaseIndex(), isComplete = false } = loaded ?? {};
  const all = [...index.columns].filter((name) => name === params.column || !isRaceColumn(name));
  const listKey = JSON.stringify(FILTER_KEYS.map((key) => params[key]));
  const rows = useMemo(
    () => filterCases(index.rows.values(), all, params, counting),
    [loaded, listKey, counting],
  );
  const splits = useMemo(() => new Set([...index.rows.values()].map(({ split }) => split)), [loaded]);
  const { shown, pager } = usePages(
    columnsOf(params, all),
    LAYOUTS[layout].columns,
    "columns",
    "",
    "columns",
  );
  // A listed case has only the attempts that the filter counts.
  const listed = rows.find(({ id }) => id === params.case) ?? index.rows.get(params.case ?? "");
  const opened = useOpenCase(source, params.case ? listed : undefined, isComplete);
  const sortable = [
    ...new Set([SCORE_KEY, filteredKey(params), ...[...index.metrics].slice(0, LIMITS.listedSlices)]),
  ];
  const keys = [...new Set([SCORE_KEY, filteredKey(params), sortKey(params) ?? SCORE_KEY])].slice(
    index.isScored ? 0 : 1,
  );
  const slice = describeSlice(params);
  const counted = (): number =>
    sum(columnsOf(params, all), (column) => sum(rows, ({ cells }) => cells.get(column)?.length ?? 0));
  const omitsUnseen = slice && !measureIn(params) && [...splits].some(isUnseen);
  const isUnknownCase = isComplete && params.case && !opened;
  const hint = `How many attempts passed. Each count opens its traces. ${legend}`;
  const size = `${formatCount(rows.length)} of ${pluralize(index.rows.size, "case")}${slice ? `, with the ${pluralize(counted(), "attempt")} ${slice}` : ""}`;
  return (
    <Section title="Cases" id={CASES_ID} hint={hint}>
      <Filters
        noun={noun}
        columns={all}
        splits={SPLITS.filter((split) => splits.has(split))}
        sortable={sortable}
      />
      <ErrorNotice message={error} />
      <ErrorNotice message={isUnknownCase ? `There is no attempt at the case "${params.case}".` : null} />
      <p role="status" class="hint">
        {isComplete || error ? `${size}.` : `Loading: ${pluralize(index.attempts, "attempt")} so far.`}
      </p>
      {omitsUnseen && (
        <p class="hint">
          Held-out and sealed cases count in the figure but are never listed by label, which would give their
          answers away.
        </p>
      )}
      {pager}
      {rows.length > 0 && (
        <DataTable
          name="Cases"
          noun="cases"
          rows={rows}
          class={layout}
          pageSize={LAYOUTS[layout].rows}
          pageParam={CASES_PAGE}
          keyOf={({ id }) => id}
          columns={[
            { name: "Case", cell: (row) => <CaseName {...row} /> },
            ...shown.map((name) =>
              attemptsColumn(name, params, keys, layout === "list" && shown.length <= MAX_WITH_OUTPUTS),
            ),
          ]}
        />
      )}
      {opened && (
        <CaseDialog
          measure={filteredKey(params)}
          row={opened}
          among={rows.map((row) => (row.id === opened.id ? opened : row))}
          noun={noun}
          source={source}
        />
      )}
    </Section>
  );
}
