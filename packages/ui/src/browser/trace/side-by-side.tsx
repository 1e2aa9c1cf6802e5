import { wasGraded } from "@evalfarm/protocol";
import type { JSX } from "preact";
import type { Trace } from "../../pages/page.ts";
import { readable } from "../../trace-text.ts";
import type { AttemptPreview, CaseRow } from "../case-index.ts";
import { Select, ErrorNotice } from "../parts/basics.tsx";
import { spaced } from "../parts/format.ts";
import { type HashParams, navigate, useHashParams } from "../router.tsx";
import type { AttemptSource } from "../source.ts";
import { type AsyncState, useAsync } from "../use-async.ts";
import { Content } from "./content.tsx";
import { GradeLabelView } from "./grade-label.tsx";
import { OutputDiff } from "./output-diff.tsx";
import { contrasting, tellingRepeats, worstRepeat } from "./telling-repeats.ts";
import { TraceView } from "./trace-view.tsx";
import "./trace.css";

interface Chosen {
  column: string;
  /** Defaults to the repeat that shows most. */
  repeat?: number | undefined;
}

/** The attempts that the reader chose are in the URL, each as `repeat:column`. */
export function withPicks(params: HashParams, picks: readonly Chosen[]): HashParams {
  const [left, right] = picks.map(({ column, repeat }) => `${repeat ?? ""}:${column}`);
  return { ...params, left, right };
}

function picksIn(row: CaseRow, params: HashParams): Chosen[] {
  const picks = [params.left, params.right].flatMap((text = "") => {
    const [, repeat, column] = /^(\d*):(.*)$/s.exec(text) ?? [];
    return column !== undefined && row.cells.has(column) ? { column, repeat: Number(repeat) } : [];
  });
  return picks.length > 0 ? picks : firstPicks(row, params);
}

/** The pair that the cases are filtered by, or else the one column that was asked for. */
function firstPicks({ cells }: CaseRow, params: HashParams): Chosen[] {
  const asked =
    params.column && params.against ? [params.against, params.column] : [params.in ?? params.column];
  const found = [...new Set(asked)].flatMap((column) =>
    column !== undefined && cells.has(column) ? column : [],
  );
  return (found.length > 0 ? found : [...cells.keys()].slice(0, 2)).map((column) => ({ column }));
}

function attemptsAt(
  { cells }: CaseRow,
  picks: readonly Chosen[],
  key: string,
): (AttemptPreview | undefined)[] {
  const [first = [], second] = picks.map(({ column }) => cells.get(column));
  const defaults = second ? tellingRepeats(first, second, key) : [worstRepeat(first)];
  return picks.map(
    (pick, side) =>
      cells.get(pick.column)?.find(({ repeat }) => repeat === pick.repeat) ?? defaults[side] ?? first[0],
  );
}

/** Shown once, or for each side where it changed between them. */
function CaseField({
  title,
  values,
  names,
}: {
  title: string;
  values: unknown[];
  names: string[];
}): JSX.Element {
  const known = values.filter((value) => value !== undefined);
  const differs = new Set(known.map(readable)).size > 1;
  return (
    <>
      {(differs ? known : known.slice(0, 1).filter((value) => value !== null)).map((value, side) => (
        <div>
          <h3>
            {title} {differs && <span class="hint name">in {names[side]}</span>}
          </h3>
          <Content value={value ?? ""} />
        </div>
      ))}
    </>
  );
}

function useTrace(source: AttemptSource, attempt: AttemptPreview | undefined): AsyncState<Trace | undefined> {
  return useAsync(attempt?.trace ?? "", async () => attempt && source.trace(attempt.trace));
}

export interface SideBySideProps {
  row: CaseRow;
  /** What a column is, such as "Variant". */
  noun: string;
  source: AttemptSource;
  /** The key of the value that the cases are filtered by. */
  measure: string;
}

/** One case, with one or two of its attempts. */
export function SideBySide({ row, noun, source, measure }: SideBySideProps): JSX.Element {
  const params = useHashParams();
  const chosen = picksIn(row, params);
  const attempts = attemptsAt(row, chosen, measure);
  const picks: Chosen[] = chosen.map(({ column }, side) => ({ column, repeat: attempts[side]?.repeat }));
  const setPicks = (next: readonly Chosen[]): void => navigate(withPicks(params, next), "replaceState");
  const traces = [useTrace(source, attempts[0]), useTrace(source, attempts[1])];
  const [before, after] = traces.map(({ value }) => value);
  const names = picks.map(({ column, repeat }) => `${column}, repeat ${repeat}`);
  const own = row.cells.get(picks[0]?.column ?? "") ?? [];
  const other = [...row.cells].find(([, cell]) => cell !== own) ?? [picks[0]?.column ?? "", own];
  const second = {
    column: other[0],
    repeat: contrasting(attempts[0], other[1], measure)?.repeat,
  };
  const isSplit = picks.length > 1;
  return (
    <>
      <div class="sides">
        <CaseField title="Input" values={[before?.input, after?.input]} names={names} />
        <CaseField title="Expected" values={[before?.expected, after?.expected]} names={names} />
      </div>
      {second.repeat !== undefined && (
        <p>
          <button type="button" onClick={() => setPicks(isSplit ? picks.slice(0, 1) : [...picks, second])}>
            {isSplit ? "Show one attempt" : "Compare side by side"}
          </button>
        </p>
      )}
      {before && after && <OutputDiff before={before.output} after={after.output} names={names} />}
      <div class="sides">
        {picks.map(({ column }, side) => {
          const { value, error } = traces[side] ?? {};
          const address = attempts[side]?.trace ?? "";
          return (
            <article class="card" aria-label={`Attempt in ${column}`}>
              <div class="controls">
                <Select
                  label={noun}
                  value={column}
                  options={[...row.cells.keys()]}
                  onChoose={(name) => setPicks(picks.with(side, { column: name }))}
                />
                <Select
                  label="Repeat"
                  value={String(attempts[side]?.repeat)}
                  options={(row.cells.get(column) ?? []).map(({ repeat, status }) => [
                    String(repeat),
                    `${repeat}: ${spaced(status)}`,
                  ])}
                  onChoose={(repeat) => setPicks(picks.with(side, { column, repeat: Number(repeat) }))}
                />
              </div>
              <ErrorNotice message={error} />
              {!value && !error && <p class="hint">Loading the trace.</p>}
              {value && (
                <TraceView key={address} trace={value}>
                  {source.labels && wasGraded(value) && (
                    <GradeLabelView store={source.labels} address={address} trace={value} />
                  )}
                </TraceView>
              )}
            </article>
          );
        })}
      </div>
    </>
  );
}
