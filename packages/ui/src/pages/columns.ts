import { type Attempt, MAIN } from "@evalfarm/protocol";
import type { ColumnPair } from "./page.ts";

type VersionRef = Pick<Attempt, "version" | "measurement">;

export function versionColumn({ version, measurement }: VersionRef): string {
  return measurement === MAIN ? version : `${version} (${measurement})`;
}

export function columnPair(earlier: VersionRef, later: VersionRef): ColumnPair {
  return { earlier: versionColumn(earlier), later: versionColumn(later) };
}

/** The column of the case table that an attempt goes in: its version in a climb, and its variant otherwise. */
export function columnOf(attempt: VersionRef & Pick<Attempt, "variant">, isClimb: boolean): string {
  return isClimb ? versionColumn(attempt) : attempt.variant;
}

/** Whether the column holds a candidate's race. A climb may have a thousand, each with a few attempts. */
export function isRaceColumn(name: string): boolean {
  return /^([\d-]+) \(race-\1(?:-x\d+)?\)$/.test(name);
}

/** Numbers the names if any repeats, since one result may be given twice. */
export function distinctColumns(names: readonly string[]): string[] {
  const areDistinct = new Set(names).size === names.length;
  return names.map((name, index) => (areDistinct ? name : `${index + 1}. ${name}`));
}
