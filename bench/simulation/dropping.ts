import { type Figures, simulate } from "./climb.ts";
import { ROWS, type Row } from "./scenarios.ts";

export const MIN_SAVING = 0.25;
export const MAX_MERGE_SHIFT = 0.02;

export interface DroppingRow {
  name: string;
  withDropping: Figures;
  withoutDropping: Figures;
  /** The share of the attempts on useless edits that dropping saves. */
  saving: number;
}

export const DROPPING_ROWS: readonly Row[] = ROWS.filter(
  ({ objective, cases }) => objective === "quality" && cases === 120,
);

/** The same climbs with and without early dropping. */
export async function droppingFigures(climbs: number, scenarios = DROPPING_ROWS): Promise<DroppingRow[]> {
  const rows: DroppingRow[] = [];
  for (const scenario of scenarios) {
    const withDropping = await simulate(scenario, { early_dropping: true }, climbs);
    const withoutDropping = await simulate(scenario, { early_dropping: false }, climbs);
    const saving = 1 - withDropping.uselessAttempts / withoutDropping.uselessAttempts;
    rows.push({ name: scenario.name, withDropping, withoutDropping, saving });
  }
  return rows;
}
