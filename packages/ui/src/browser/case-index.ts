import type { Preview } from "@evalfarm/protocol";

export type AttemptPreview = Omit<Preview, "column" | "case_id" | "split" | "input">;

export interface CaseRow extends Pick<Preview, "split" | "input"> {
  id: string;
  /** Each column's attempts, in order of repeat. */
  cells: Map<string, AttemptPreview[]>;
}

/** Every attempt's preview, by case and column. */
export class CaseIndex {
  readonly rows = new Map<string, CaseRow>();
  readonly columns = new Set<string>();
  attempts = 0;

  add(previews: readonly Preview[]): void {
    for (const { column, case_id: id, split, input, ...attempt } of previews) {
      const row: CaseRow = this.rows.get(id) ?? { id, split, input, cells: new Map() };
      this.rows.set(id, row);
      this.columns.add(column);
      if (!row.cells.get(column)?.push(attempt)) row.cells.set(column, [attempt]);
    }
    this.attempts += previews.length;
  }
}

export function isFailure({ status }: Pick<AttemptPreview, "status">): boolean {
  return status !== "passed" && status !== "error";
}

/** Null where no attempt was assessed. */
export function meanScore(attempts: readonly AttemptPreview[] = []): number | null {
  const scores = attempts.flatMap(({ score }) => score ?? []);
  if (scores.length === 0) return null;
  // Rounded, so that the order of the attempts makes no difference.
  return Number((scores.reduce((sum, score) => sum + score, 0) / scores.length).toFixed(9));
}
