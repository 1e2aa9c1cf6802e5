import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Trace } from "../../pages/page.ts";
import { type AttemptPreview, type CaseRow, isFailure } from "../case-index.ts";
import { Select, ErrorNotice } from "../parts/basics.tsx";
import { LongText } from "../parts/long-text.tsx";
import { spaced } from "../parts/format.ts";
import { type HashParams, useHashParams } from "../router.tsx";
import type { AttemptSource } from "../source.ts";
import { type AsyncState, useAsync } from "../use-async.ts";
import { readable } from "./conversation.ts";
import { TraceView } from "./trace-view.tsx";

interface Chosen {
  column: string;
  /** The first that failed, where none is chosen. */
  repeat?: number;
}

/** The pair that the cases are filtered by, or else the one column that was asked for. */
function firstPicks({ cells }: CaseRow, place: HashParams): Chosen[] {
  const asked = place.column && place.against ? [place.against, place.column] : [place.in ?? place.column];
  const found = [...new Set(asked)].flatMap((column) =>
    column !== undefined && cells.has(column) ? column : [],
  );
  return (found.length > 0 ? found : [...cells.keys()].slice(0, 2)).map((column) => ({ column }));
}

function attemptAt({ cells }: CaseRow, pick: Chosen | undefined): AttemptPreview | undefined {
  const attempts = (pick && cells.get(pick.column)) ?? [];
  return attempts.find(({ repeat }) => repeat === pick?.repeat) ?? attempts.find(isFailure) ?? attempts[0];
}

function useTrace(source: AttemptSource, attempt: AttemptPreview | undefined): AsyncState<Trace | undefined> {
  return useAsync(attempt?.trace ?? "", async () => attempt && source.trace(attempt.trace));
}

/** One case, with one or two of its attempts. */
export function SideBySide({
  row,
  noun,
  source,
}: {
  row: CaseRow;
  noun: string;
  source: AttemptSource;
}): JSX.Element {
  const [picks, setPicks] = useState(firstPicks(row, useHashParams()));
  const attempts = [attemptAt(row, picks[0]), attemptAt(row, picks[1])];
  const traces = [useTrace(source, attempts[0]), useTrace(source, attempts[1])];
  const shared = traces[0]?.value ?? traces[1]?.value;
  const columns = [...row.cells.keys()];
  const another = [...row.cells]
    .flatMap(([column, own]) => own.map((attempt) => ({ column, attempt })))
    .filter(({ attempt }) => attempt !== attempts[0]);
  const second = another.find(({ column }) => column !== picks[0]?.column) ?? another[0];
  return (
    <>
      {shared && (
        <div class="sides">
          <div>
            <h3>Input</h3>
            <LongText text={readable(shared.input)} />
          </div>
          {shared.expected !== null && (
            <div>
              <h3>Expected</h3>
              <LongText text={readable(shared.expected)} />
            </div>
          )}
        </div>
      )}
      {second && (
        <p>
          <button
            type="button"
            onClick={() =>
              setPicks(
                picks.length > 1
                  ? picks.slice(0, 1)
                  : [...picks, { column: second.column, repeat: second.attempt.repeat }],
              )
            }
          >
            {picks.length > 1 ? "Show one attempt" : "Compare side by side"}
          </button>
        </p>
      )}
      <div class="sides">
        {picks.map(({ column }, side) => {
          const { value, error } = traces[side] ?? {};
          return (
            <article class="card" aria-label={`Attempt in ${column}`}>
              <div class="controls">
                <Select
                  label={noun}
                  value={column}
                  options={columns.map((name) => [name, name])}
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
                <TraceView
                  key={attempts[side]?.trace}
                  trace={value}
                  otherOutput={traces[1 - side]?.value?.output}
                />
              )}
            </article>
          );
        })}
      </div>
    </>
  );
}
