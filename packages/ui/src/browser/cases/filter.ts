import { isAppFailure } from "@evalfarm/protocol";
import { type AttemptPreview, type CaseRow, isFailure, meanScore } from "../case-index.ts";

/** A case's attempts in each column that is looked at. With two, the earlier comes first. */
type Cells = readonly (readonly AttemptPreview[])[];

function any(fits: (attempt: AttemptPreview) => boolean): (cells: Cells) => boolean {
  return (cells) => cells.some((attempts) => attempts.some(fits));
}

function movement([earlier, later]: Cells): number {
  const [from, to] = [meanScore(earlier), meanScore(later)];
  return from === null || to === null ? 0 : to - from;
}

function isPass({ status }: AttemptPreview): boolean {
  return status === "passed";
}

interface Preset {
  text: string;
  fits(this: void, cells: Cells): boolean;
  needs?: "several columns" | "a pair";
}

const PRESETS = {
  failing: { text: "with a failure", fits: any(isFailure) },
  passing: { text: "with a pass", fits: any(isPass) },
  flaky: {
    text: "whose repeats disagree",
    fits: (cells) => cells.some((attempts) => attempts.some(isPass) && attempts.some(isFailure)),
  },
  differing: {
    text: "whose columns disagree",
    fits: (cells) => new Set(cells.flatMap((attempts) => meanScore(attempts) ?? [])).size > 1,
    needs: "several columns",
  },
  rose: { text: "that rose", fits: (cells) => movement(cells) > 0, needs: "a pair" },
  fell: { text: "that fell", fits: (cells) => movement(cells) < 0, needs: "a pair" },
  truncated: { text: "with a truncated output", fits: any(({ truncated }) => truncated) },
  mishaps: { text: "with a crash, timeout or cap", fits: any(({ status }) => isAppFailure(status)) },
  unassessed: { text: "with an unassessed attempt", fits: any(({ status }) => status === "error") },
} satisfies Record<string, Preset>;

/** As a link gives it. What comes from the address may be any text. */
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

/** Those that make sense for the columns that are looked at. */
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
  const showing = presetsFor(filter, all).get(filter.show ?? "");
  const needle = filter.search?.trim().toLowerCase() ?? "";
  const has = (text: string): boolean => text.toLowerCase().includes(needle);
  const isInAttempts = any(({ output, reason }) => has(output) || has(reason));
  return [...rows].filter(({ id, split, input, cells }) => {
    if (filter.split && split !== filter.split) return false;
    const own = columns.map((column) => cells.get(column) ?? []);
    if (own.every((attempts) => attempts.length === 0) || showing?.fits(own) === false) return false;
    return needle === "" || has(id) || has(input) || isInAttempts(own);
  });
}
