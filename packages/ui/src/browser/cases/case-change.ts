import { type CaseTally, onSameChecks, tallyCase } from "@evalfarm/decision/tallies";
import { SKIPPED } from "@evalfarm/protocol";
import { type AttemptPreview, SCORE_KEY, meanOf } from "../case-index.ts";

/** A case's attempts in each selected column. Of a pair of columns, the earlier comes first. */
export type Cells = readonly (readonly AttemptPreview[])[];

const CHECK = "check:";
const NO_SPEND = { cost_usd: null, usage: null, duration_ms: null };

/** Tallies previews with the decision engine's own code, so that a list has the cases that its count counted. */
function tallyOf(attempts: readonly AttemptPreview[]): CaseTally {
  const outcomes = attempts.map(({ status, score, values = {}, weights, skipped }) => {
    const checks = Object.entries(values).flatMap(([key, own]) =>
      // An attempt that fails a required check gets no credit for the others.
      key.startsWith(CHECK)
        ? [[key, { pass: true, score: score === 0 ? 0 : own, weight: weights?.[key] }] as const]
        : [],
    );
    return { status, checks: Object.fromEntries(checks), stop_reason: skipped ? SKIPPED : null, ...NO_SPEND };
  });
  return tallyCase({ id: "" }, outcomes);
}

function scoresIn(cells: Cells, fromSuite: boolean): (number | null)[] {
  const [before, after] = cells.map((attempts) => tallyOf(attempts));
  const [judged] = before && after && fromSuite ? onSameChecks([before], [after], "edit") : [after];
  return [before?.score ?? null, judged?.score ?? null];
}

function meansIn(cells: Cells, key: string): (number | null)[] {
  // As in the comparison of slices, an attempt that lacks a metric takes the case's lowest value.
  const known = key.startsWith("metric:") ? cells.flat().flatMap(({ values }) => values?.[key] ?? []) : [];
  const missing = known.length > 0 ? Math.min(...known) : undefined;
  return cells.map((attempts) => meanOf(attempts, key, missing));
}

/**
 * The change of the score, or of one of `values`, between a pair of columns. Null unless both have it.
 * @param fromSuite whether the later column is scored on the earlier one's checks.
 */
export function changeIn(cells: Cells, key: string, fromSuite: boolean): number | null {
  const [from = null, to = null] = key === SCORE_KEY ? scoresIn(cells, fromSuite) : meansIn(cells, key);
  if (from === null || to === null) return null;
  return key === SCORE_KEY && Math.abs(to - from) < 1e-10 ? 0 : to - from;
}
