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
  /** Defaults to the first repeat that failed. */
  repeat?: number;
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

function attemptAt({ cells }: CaseRow, pick: Chosen | undefined): AttemptPreview | undefined {
  const attempts = (pick && cells.get(pick.column)) ?? [];
  return attempts.find(({ repeat }) => repeat === pick?.repeat) ?? attempts.find(isFailure) ?? attempts[0];
}

function useTrace(source: AttemptSource, attempt: AttemptPreview | undefined): AsyncState<Trace | undefined> {
  return useAsync(attempt?.trace ?? "", async () => attempt && source.trace(attempt.trace));
}

export interface SideBySideProps {
  row: CaseRow;
  /** What a column is, such as "Variant". */
  noun: string;
  source: AttemptSource;
}

/** One case, with one or two of its attempts. */
export function SideBySide({ row, noun, source }: SideBySideProps): JSX.Element {
  const [picks, setPicks] = useState(firstPicks(row, useHashParams()));
  const attempts = [attemptAt(row, picks[0]), attemptAt(row, picks[1])];
  const traces = [useTrace(source, attempts[0]), useTrace(source, attempts[1])];
  const shared = traces[0]?.value ?? traces[1]?.value;
  const others = [...row.cells].flatMap(([column, own]) =>
    own.flatMap((attempt) => (attempt === attempts[0] ? [] : { column, repeat: attempt.repeat })),
  );
  const second = others.find(({ column }) => column !== picks[0]?.column) ?? others[0];
  const isSplit = picks.length > 1;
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
          <button type="button" onClick={() => setPicks(isSplit ? picks.slice(0, 1) : [...picks, second])}>
            {isSplit ? "Show one attempt" : "Compare side by side"}
          </button>
        </p>
      )}
      <div class="sides">
        {picks.map(({ column }, side) => {
          const { value, error } = traces[side] ?? {};
          const otherOutput = traces[1 - side]?.value?.output;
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
              {value && <TraceView key={attempts[side]?.trace} trace={value} otherOutput={otherOutput} />}
            </article>
          );
        })}
      </div>
    </>
  );
}
