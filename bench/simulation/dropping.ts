import { type Figures, simulate } from "./climb.ts";
import { ROWS } from "./scenarios.ts";

export const MIN_SAVING = 0.25;
export const MAX_MERGE_SHIFT = 0.02;

export interface DroppingRow {
  name: string;
  withDropping: Figures;
  withoutDropping: Figures;
  /** The share of the attempts on useless edits that dropping saves. */
  saving: number;
}

/** The same climbs with and without early dropping, for each row that climbs on quality with 120 cases. */
export async function droppingFigures(climbs: number): Promise<DroppingRow[]> {
  const rows: DroppingRow[] = [];
  for (const scenario of ROWS.filter(({ objective, cases }) => objective === "quality" && cases === 120)) {
    const withDropping = await simulate(scenario, { early_dropping: true }, climbs);
    const withoutDropping = await simulate(scenario, { early_dropping: false }, climbs);
    const saving = 1 - withDropping.uselessAttempts / withoutDropping.uselessAttempts;
    rows.push({ name: scenario.name, withDropping, withoutDropping, saving });
  }
  return rows;
}
