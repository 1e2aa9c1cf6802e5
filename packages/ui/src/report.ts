import type { Step } from "@evalfarm/protocol";

/** All of a report's strings are plain text. Each renderer escapes them for its own medium. */
export interface Report {
  title: string;
  headline: string;
  tone?: Tone;
  tables: Table[];
  notes: string[];
  /** A table that only the HTML shows, since it is too long for a terminal or a pull request. */
  appendix?: Table;
}

export interface Table {
  caption: string;
  header: string[];
  rows: string[][];
  /** One for each row. */
  tones?: Tone[];
  /** A line under the table, such as what it leaves out. */
  footer?: string;
}

/** Chooses a colour, which only repeats what the words say. */
export type Tone = "good" | "bad" | "warning" | "plain";

/** Builds a table from a function for each column, keyed by its heading. A column that is `false` is left out. */
export function tableOf<Item>(
  caption: string,
  items: readonly Item[],
  columns: Record<string, false | ((item: Item) => string | number | null)>,
): Table {
  const shown = Object.entries(columns).flatMap(([heading, cell]) => (cell ? { heading, cell } : []));
  const rows = items.map((item) => shown.map(({ cell }) => String(cell(item) ?? "")));
  return { caption, header: shown.map(({ heading }) => heading), rows };
}

export function nonEmpty(...tables: Table[]): Table[] {
  return tables.filter(({ rows }) => rows.length > 0);
}

/** A pull request's comment has a size limit, and its readers have less patience still. */
export const MAX_ROWS = 50;

/** How many checks, and as many metrics, tags and labels, a report lists. */
export const MAX_SLICES = { terminal: 5, markdown: 12 } as const;

export const COMPARISON_TONES = { better: "good", worse: "bad", within_noise: "plain" } as const;

export function decisionTone(decision: Step["decision"]): Tone {
  if (decision === "keep" || decision === "narrows_gap") {
    return "good";
  }
  return decision === "no_change" ? "plain" : decision.startsWith("rollback") ? "warning" : "bad";
}
