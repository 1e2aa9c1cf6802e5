import type {
  Attempt,
  Change,
  CheckChange,
  FinalVerdict,
  Finding,
  Health,
  Noise,
  Step,
  TriageCategory,
  VariantComparison,
  VariantSummary,
} from "@evalfarm/protocol";
import type { Table } from "../report.ts";
import type { PageVerdict } from "../verdicts.ts";

/** All that a report shows but its attempts. Its size does not grow with theirs, and its strings are plain text. */
export interface Page {
  title: string;
  verdict: PageVerdict;
  /** What the verdict rests on, and what limits it. */
  reasons: string[];
  body: SweepBody | ClimbBody | DiffBody | HealthBody | null;
  findings: Finding[];
  tables: Table[];
  notes: string[];
}

/** What a summary leaves out. The times are to three digits, and null where none is known. */
export interface ColumnFigures {
  truncated: number;
  median_ms: number | null;
  p95_ms: number | null;
}

export interface PageVariant extends VariantSummary, ColumnFigures {
  values: Record<string, string>;
}

export interface SweepBody {
  kind: "sweep";
  variants: PageVariant[];
  comparisons: VariantComparison[];
}

/** A file of the run folder, or its start. */
export interface Excerpt {
  path: string;
  text: string;
  isCut: boolean;
}

export interface TriagedCase {
  case_id: string;
  category: TriageCategory;
  next_step: string;
}

/** The columns that a figure was worked out from. */
export interface ColumnPair {
  earlier: string;
  later: string;
}

export interface PageStep extends Step {
  columns: ColumnPair | null;
  patch: Excerpt | null;
  rationale: Excerpt | null;
  /** The first few of each category. */
  triaged: TriagedCase[];
}

export interface ClimbBody {
  kind: "climb";
  noise: Noise | null;
  steps: PageStep[];
  final: FinalVerdict | null;
  /** Of each split in `final`. */
  finalColumns: Record<"tuning" | "held_out" | "sealed", ColumnPair> | null;
  /** Null in a review, which had no proposer. */
  hidden: string[] | null;
  diff: Excerpt | null;
}

export interface DiffBody {
  kind: "diff";
  columns: ColumnPair;
  comparison: Change;
  splits: Partial<Pick<FinalVerdict, "tuning" | "held_out" | "sealed">>;
  /** The worst first, of `changeCount`. */
  changes: CheckChange[];
  changeCount: number;
}

export interface HealthBody {
  kind: "health";
  runs: Health["runs"];
}

/** One attempt, whole. */
export type Trace = Omit<Attempt, "version" | "measurement" | "variant" | "group" | "suite">;

/** How `index.html` finds its attempts: in numbered packs of gzipped lines, as base64. */
export type PackKind = "previews" | "traces";
export const PACK_FOLDER = "report";
/** What a pack's file calls. A page on disk can load a script, and cannot fetch. */
export const PACK_CALLBACK = "evalfarmPack";

export function packName(kind: PackKind, number: number): string {
  return `${kind}-${String(number).padStart(4, "0")}`;
}

export interface OfflineData {
  page: Page;
  previewPacks: number;
}

/** Two runs of a farm. Each side is one column of a run, and has a `name` on this page. */
export interface RunComparison {
  page: Page;
  sides: { run: string; column: string; name: string }[];
}
