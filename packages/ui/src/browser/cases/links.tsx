import { formatCount } from "@evalfarm/util";
import type { ComponentChildren, JSX } from "preact";
import { Link, type HashParams, useHashParams } from "../router.tsx";
import { type CaseFilter, FILTER_KEYS } from "./filter.ts";
import type { TableColumn } from "../parts/data-table.tsx";

export const CASES_ID = "cases";
/** The key in the URL of the case table's page. */
export const CASES_PAGE = "page";

/** Replaces the filter in `params`, and closes any open case. */
export function withFilter(params: HashParams, filter: CaseFilter): HashParams {
  const cleared = Object.fromEntries(
    [...FILTER_KEYS, "case", "in", "left", "right", CASES_PAGE].map((key) => [key, undefined]),
  );
  return { ...params, ...cleared, ...filter };
}

/** Links a figure to the cases behind it. */
export function CasesLink({ to, children }: { to: CaseFilter; children: ComponentChildren }): JSX.Element {
  return (
    <Link to={withFilter(useHashParams(), to)} at={CASES_ID}>
      {children}
    </Link>
  );
}

export function CountLink({ count, to }: { count: number; to: CaseFilter }): JSX.Element {
  return count === 0 ? <span class="hint">0</span> : <CasesLink to={to}>{formatCount(count)}</CasesLink>;
}

/** A table column of counts, each of which links to the cases that `show` selects in its row's result. */
export function countColumn<Row extends { name: string }>(
  name: string,
  show: CaseFilter["show"],
  count: (row: Row) => number,
): TableColumn<Row> {
  return {
    name,
    kind: "figure",
    cell: (row) => <CountLink count={count(row)} to={{ column: row.name, show }} />,
  };
}

/** Links a case's id to its traces. */
export function CaseLink({ id, among }: { id: string; among?: CaseFilter }): JSX.Element {
  const params = useHashParams();
  return (
    <Link to={{ ...(among ? withFilter(params, among) : params), case: id }} class="id">
      {id}
    </Link>
  );
}

export function CaseLinks({ ids }: { ids: readonly string[] }): JSX.Element {
  return (
    <span class="ids">
      <span class="hint">{ids.length > 1 ? "Cases" : "Case"}:</span>
      {ids.map((id) => (
        <CaseLink id={id} />
      ))}
    </span>
  );
}
