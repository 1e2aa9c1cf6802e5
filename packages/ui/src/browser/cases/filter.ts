import { isAppFailure } from "@evalfarm/protocol";
import { type AttemptPreview, type CaseRow, isFailure, meanScore } from "../case-index.ts";

/** A case's attempts in each selected column. Of a pair of columns, the earlier comes first. */
type Cells = readonly (readonly AttemptPreview[])[];

function any(matches: (attempt: AttemptPreview) => boolean): (cells: Cells) => boolean {
  return (cells) => cells.some((attempts) => attempts.some(matches));
}

function scoreChange([earlier, later]: Cells): number {
  const [from, to] = [meanScore(earlier), meanScore(later)];
  return from === null || to === null ? 0 : to - from;
}

function isPass({ status }: AttemptPreview): boolean {
  return status === "passed";
}

interface Preset {
  text: string;
  matches(this: void, cells: Cells): boolean;
  needs?: "several columns" | "a pair";
}

const PRESETS = {
  failing: { text: "with a failure", matches: any(isFailure) },
  passing: { text: "with a pass", matches: any(isPass) },
  flaky: {
    text: "whose repeats disagree",
    matches: (cells) => cells.some((attempts) => attempts.some(isPass) && attempts.some(isFailure)),
  },
  differing: {
    text: "whose columns disagree",
    matches: (cells) => new Set(cells.flatMap((attempts) => meanScore(attempts) ?? [])).size > 1,
    needs: "several columns",
  },
  rose: { text: "that rose", matches: (cells) => scoreChange(cells) > 0, needs: "a pair" },
  fell: { text: "that fell", matches: (cells) => scoreChange(cells) < 0, needs: "a pair" },
  truncated: { text: "with a truncated output", matches: any(({ truncated }) => truncated) },
  mishaps: { text: "with a crash, timeout or cap", matches: any(({ status }) => isAppFailure(status)) },
  unassessed: { text: "with an unassessed attempt", matches: any(({ status }) => status === "error") },
} satisfies Record<string, Preset>;

/** A link's `show` names a preset. One that is read from the URL may be any string. */
export interface CaseFilter<Show = keyof typeof PRESETS> {
  column?: string;
  against?: string;
  show?: Show;
  split?: string;
  search?: string;
}

export function columnsOf({ column, against }: CaseFilter<string>, all: Iterable<string>): string[] {
  if (!column) return [...all];
  return against && against !== column ? [against, column] : [column];
}

/** The presets that apply to the selected columns. */
export function presetsFor(filter: CaseFilter<string>, all: Iterable<string>): Map<string, Preset> {
  const isSeveral = columnsOf(filter, all).length > 1;
  const has = { "several columns": isSeveral, "a pair": isSeveral && Boolean(filter.column) };
  return new Map(Object.entries<Preset>(PRESETS).filter(([, { needs }]) => !needs || has[needs]));
}

export function filterCases(
  rows: Iterable<CaseRow>,
  all: Iterable<string>,
  filter: CaseFilter<string>,
): CaseRow[] {
  const columns = columnsOf(filter, all);
  const preset = presetsFor(filter, all).get(filter.show ?? "");
  const needle = filter.search?.trim().toLowerCase() ?? "";
  const has = (text: string): boolean => text.toLowerCase().includes(needle);
  const isInAttempts = any(({ output, reason }) => has(output) || has(reason));
  return [...rows].filter(({ id, split, input, cells }) => {
    if (filter.split && split !== filter.split) return false;
    const own = columns.map((column) => cells.get(column) ?? []);
    if (own.every((attempts) => attempts.length === 0) || preset?.matches(own) === false) return false;
    return needle === "" || has(id) || has(input) || isInAttempts(own);
  });
}
