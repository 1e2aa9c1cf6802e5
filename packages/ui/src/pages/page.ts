import type {
  Attempt,
  Diff,
  FinalVerdict,
  Finding,
  LabelFile,
  Noise,
  RunHealth,
  Split,
  Step,
  TriageCategory,
  VariantComparison,
  VariantSummary,
} from "@evalfarm/protocol";
import type { Frontier } from "../climb-story.ts";
import type { Table } from "../report.ts";
import type { ComparedSlice, NamedBreakdown } from "../slices.ts";
import type { PageVerdict } from "../verdicts.ts";

/** Everything in a report except its attempts, so its size is bounded. Its strings are plain text. */
export interface Page {
  title: string;
  verdict: PageVerdict;
  /** The verdict's reasons and caveats. */
  reasons: string[];
  body: SweepBody | ClimbBody | DiffBody | HealthBody | { kind: "cases" } | null;
  slices?: PageSlices;
  findings: Finding[];
  tables: Table[];
  notes: string[];
  counting?: PairCounting;
  /** Set while the figures that need every attempt are still being counted. */
  isPartial?: true;
}

/** What the previews cannot tell of how a page's comparisons counted the cases that rose and fell. */
export interface PairCounting {
  /** Whether a later column is scored on the earlier one's checks, as an edit of a suite is. */
  fromSuite?: boolean;
  /** The cases themselves for one pair of columns, under `score` or a key of a preview's `values`. */
  moved?: ColumnPair & { byKey: Record<string, Record<"rose" | "fell", string[]>> };
}

/** Results by check, metric, tag and label. Each result is named as its column of the case table. */
export interface PageSlices {
  breakdowns: NamedBreakdown[];
  changes: ComparedSlice[];
  /** Whether some results or changes are left out. */
  isCut: boolean;
}

/** Figures that a `VariantSummary` lacks. Durations have three significant digits, and are null if unknown. */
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

/** The two columns of the case table that a change was computed from. */
export interface ColumnPair {
  earlier: string;
  later: string;
}

export interface PageStep extends Step {
  parent: string;
  /** Set if it lost its race on this many cases. Its figures are then left out. */
  racedCases?: number;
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
  /** The baseline's column, which a step's stated guardrails are tested against. */
  baseline: string;
  final: FinalVerdict | null;
  /** The columns behind each split's figures in `final`. */
  finalColumns: Record<Split, ColumnPair> | null;
  /** Null in a review, which made no search. */
  search: {
    summary: string;
    /** All attempts, if the final test has run and the climb counted them. */
    total: number | null;
    outcomes: Table | null;
  } | null;
  frontier: Frontier | null;
  /** What the final test's looks found. */
  looks: string[];
  /** What the user must do to get what a merge promises. */
  todo: string[];
  /** Null in a review, which had no proposer. */
  hidden: string[] | null;
  diff: Excerpt | null;
}

/** `changes` has only the worst of the `changeCount` changes. */
export interface DiffBody extends Pick<Diff, "comparison" | "splits" | "changes" | "guardrails"> {
  kind: "diff";
  columns: ColumnPair;
  changeCount: number;
}

export interface HealthBody {
  kind: "health";
  runs: RunHealth[];
}

/** An attempt with its full texts and model calls. */
export type Trace = Omit<Attempt, "version" | "measurement" | "variant" | "group" | "suite">;

/** `index.html` loads its attempts from numbered packs, each of which is gzipped lines of records in base64. */
export type PackKind = "previews" | "traces";
export const PACK_FOLDER = "report";
/** The function that a pack's file calls (JSONP), since a page on disk can load a script but cannot fetch. */
export const PACK_CALLBACK = "evalfarmPack";

export function packName(kind: PackKind, number: number): string {
  return `${kind}-${String(number).padStart(4, "0")}`;
}

export interface OfflineData {
  page: Page;
  previewPacks: number;
  /** With no labels yet. */
  labels: LabelFile;
}

/** Two runs. Each side is one column of a run, and has a `name` on this page. */
export interface RunComparison {
  page: Page;
  sides: { run: string; column: string; name: string }[];
}
