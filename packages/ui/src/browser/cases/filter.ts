import { isAppFailure } from "@evalfarm/protocol";
import type { PairCounting } from "../../pages/page.ts";
import { valueKey } from "../../pages/value-keys.ts";
import { type AttemptPreview, type CaseRow, SCORE_KEY, isFailure, meanOf } from "../case-index.ts";
import { type Cells, changeIn } from "./case-change.ts";
import { type SliceFilter, type SliceKind, describeSlice, measureIn, sliceCounter } from "./slice-filter.ts";

function any(matches: (attempt: AttemptPreview) => boolean): (cells: Cells) => boolean {
  return (cells) => cells.some((attempts) => attempts.some(matches));
}

function isPass({ status }: AttemptPreview): boolean {
  return status === "passed";
}

interface Preset {
  text: string;
  /** @param key of the value that the cases are filtered by. */
  matches(this: void, cells: Cells, key: string, fromSuite: boolean): boolean;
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
    matches: (cells, key) => new Set(cells.flatMap((attempts) => meanOf(attempts, key) ?? [])).size > 1,
    needs: "several columns",
  },
  rose: { text: "that rose", matches: (...given) => (changeIn(...given) ?? 0) > 0, needs: "a pair" },
  fell: { text: "that fell", matches: (...given) => (changeIn(...given) ?? 0) < 0, needs: "a pair" },
  paired: {
    text: "that both sides scored",
    matches: (...given) => changeIn(...given) !== null,
    needs: "a pair",
  },
  truncated: { text: "with a truncated output", matches: any(({ truncated }) => truncated) },
  mishaps: {
    text: "with a crash, timeout or limit",
    matches: any(({ status }) => isAppFailure(status)),
  },
  unassessed: { text: "with an unassessed attempt", matches: any(({ status }) => status === "error") },
  passing_check: {
    text: "with a passed check",
    matches: any(({ status, partly = [] }) => status === "passed" || partly.includes("passed")),
  },
  unassessed_check: {
    text: "with an unassessed check",
    matches: any(({ status, partly = [] }) => status === "error" || partly.includes("unassessed")),
  },
} satisfies Record<string, Preset>;

/** A link's `show` names a preset. One that is read from the URL may be any string. */
export interface CaseFilter<Show = keyof typeof PRESETS> extends SliceFilter<
  string extends Show ? string : SliceKind
> {
  column?: string;
  against?: string;
  show?: Show;
  split?: string;
  search?: string;
  /** The key of the value to sort by, lowest first, or highest first after a `-`. */
  sort?: string;
}

export const FILTER_KEYS = [
  "column",
  "against",
  "show",
  "split",
  "search",
  "by",
  "name",
  "chosen",
  "sort",
] as const;

/** The key of the check or metric that the cases are filtered by, or else that of the score. */
export function filteredKey(filter: CaseFilter<string>): string {
  const measure = measureIn(filter);
  return measure && measure.kind !== "tag" ? valueKey(measure) : SCORE_KEY;
}

export function sortKey({ sort }: CaseFilter<string>): string | undefined {
  return sort?.replace(/^-/, "");
}

export function columnsOf({ column, against }: CaseFilter<string>, all: Iterable<string>): string[] {
  if (!column) {
    return [...all];
  }
  return against && against !== column ? [against, column] : [column];
}

/** The presets that apply to the selected columns. */
export function presetsFor(filter: CaseFilter<string>, all: Iterable<string>): Map<string, Preset> {
  const isSeveral = columnsOf(filter, all).length > 1;
  const has = { "several columns": isSeveral, "a pair": isSeveral && Boolean(filter.column) };
  return new Map(Object.entries<Preset>(PRESETS).filter(([, { needs }]) => !needs || has[needs]));
}

/** Leaves in each selected column only the attempts that the filter's slice counts. */
function narrowed(rows: CaseRow[], columns: readonly string[], filter: CaseFilter<string>): CaseRow[] {
  if (describeSlice(filter) === null) {
    return rows;
  }
  const pair = filter.column && columns.length > 1 ? sliceCounter(filter, rows, columns) : null;
  const counters = columns.map((column) => [column, pair ?? sliceCounter(filter, rows, [column])] as const);
  return rows.flatMap((row) => {
    const cells = new Map(row.cells);
    for (const [column, counts] of counters) {
      const counted = cells.get(column)?.filter((attempt) => counts(attempt, row)) ?? [];
      if (counted.length > 0) {
        cells.set(column, counted);
      } else if (pair) {
        return [];
      } else {
        cells.delete(column);
      }
    }
    return { ...row, cells };
  });
}

/** Cases that lack the value come last. */
function sorted(rows: CaseRow[], columns: readonly string[], filter: CaseFilter<string>): CaseRow[] {
  const [key, sign] = [sortKey(filter), filter.sort?.startsWith("-") ? -1 : 1];
  if (!key) {
    return rows;
  }
  const rankOf = ({ cells }: CaseRow): number =>
    sign *
    (meanOf(
      columns.flatMap((column) => cells.get(column) ?? []),
      key,
    ) ?? sign * Number.MAX_VALUE);
  return rows
    .map((row) => ({ row, rank: rankOf(row) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ row }) => row);
}

/** The cases that the page itself lists for this filter, if it does. */
function countedIds(filter: CaseFilter<string>, { moved }: PairCounting): Set<string> | undefined {
  const { show, column, against } = filter;
  const measure = measureIn(filter);
  const isListed = moved && moved.earlier === against && moved.later === column && (measure || !filter.by);
  const ids =
    isListed &&
    (show === "rose" || show === "fell") &&
    moved.byKey[measure ? valueKey(measure) : SCORE_KEY]?.[show];
  return ids ? new Set(ids) : undefined;
}

export function filterCases(
  rows: Iterable<CaseRow>,
  all: Iterable<string>,
  filter: CaseFilter<string>,
  counting: PairCounting = {},
): CaseRow[] {
  const columns = columnsOf(filter, all);
  const ids = countedIds(filter, counting);
  const preset = ids ? undefined : presetsFor(filter, all).get(filter.show ?? "");
  const needle = filter.search?.trim().toLowerCase() ?? "";
  const has = (text: string): boolean => text.toLowerCase().includes(needle);
  const isInAttempts = any(({ output, reason }) => has(output) || has(reason));
  const key = filteredKey(filter);
  const counted = ids ? [...rows].filter(({ id }) => ids.has(id)) : narrowed([...rows], columns, filter);
  const found = counted.filter(({ id, split, input, cells }) => {
    if (filter.split && (split ?? "tuning") !== filter.split) {
      return false;
    }
    const own = columns.map((column) => cells.get(column) ?? []);
    if (
      own.every((attempts) => attempts.length === 0) ||
      preset?.matches(own, key, counting.fromSuite ?? false) === false
    ) {
      return false;
    }
    return needle === "" || has(id) || has(input) || isInAttempts(own);
  });
  return sorted(found, columns, filter);
}
