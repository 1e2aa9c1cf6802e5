import { formatCount } from "@evalfarm/util";
import type { ComponentChildren, JSX } from "preact";
import { Link, type HashParams, useHashParams } from "../router.tsx";
import type { CaseFilter } from "./filter.ts";

export const CASES_ID = "cases";

const NO_FILTER: Record<keyof CaseFilter | "case" | "in", undefined> = {
  column: undefined,
  against: undefined,
  show: undefined,
  split: undefined,
  search: undefined,
  case: undefined,
  in: undefined,
};

export function filtered(place: HashParams, filter: CaseFilter): HashParams {
  return { ...place, ...NO_FILTER, ...filter };
}

/** From a figure to the cases behind it. */
export function CasesLink({ to, children }: { to: CaseFilter; children: ComponentChildren }): JSX.Element {
  return (
    <Link to={filtered(useHashParams(), to)} at={CASES_ID}>
      {children}
    </Link>
  );
}

export function CountLink({ count, to }: { count: number; to: CaseFilter }): JSX.Element {
  return count === 0 ? <span class="hint">0</span> : <CasesLink to={to}>{formatCount(count)}</CasesLink>;
}

/** From a case's id to its traces. */
export function CaseLink({ id, among }: { id: string; among?: CaseFilter }): JSX.Element {
  const place = useHashParams();
  return (
    <Link to={{ ...(among ? filtered(place, among) : place), case: id }} class="id">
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
