import type {
  Attempt,
  Case,
  FilterChoices,
  GradeLabel,
  Overview,
  RunEntry,
  RunFilter,
  RunState,
  TextRef,
  Trend,
  TrendFilter,
} from "@evalfarm/protocol";
import type { Page, RunComparison, RunOutline } from "@evalfarm/ui/pages";
import * as z from "zod";
import type { StoredAttempt } from "../store/attempts.ts";

export const attemptAddressSchema = z.object({
  measurement: z.string(),
  version: z.string(),
  variant: z.string(),
  position: z.coerce.number().int(),
  repeat: z.coerce.number().int(),
});
export type AttemptAddress = z.infer<typeof attemptAddressSchema>;

/** An attempt without its logs. `position` is the source's own, for its address. */
export type ListedAttempt = Omit<StoredAttempt, "stderr" | "transcript" | "bodies" | "fetches"> &
  Pick<AttemptAddress, "position">;

/** The attempts at one case in one column of the case table. There is at least one. */
export interface GridCell {
  scope: Pick<AttemptAddress, "measurement" | "version" | "variant">;
  column: string;
  item: Case;
  attempts: ListedAttempt[];
}

export const cellFilterSchema = z.object({ column: z.string().optional(), case: z.string().optional() });
export type CellFilter = z.infer<typeof cellFilterSchema>;

/** One run, as the dashboard reads it. */
export interface ViewedRun {
  command: RunEntry["command"];
  /** Changes whenever `state` does. */
  revision: number;
  outline: RunOutline;
  state: RunState;
  /** A file by its path in the run folder. Empty if there is none. */
  readFile(this: void, path: string): Promise<string>;
  cells(only?: CellFilter): AsyncIterable<GridCell>;
  /** The first part of a listed attempt's output. */
  startOf(output: TextRef): Promise<string>;
  /** Undefined if there is none, or it is withheld. */
  attempt(address: AttemptAddress): Promise<Attempt | undefined>;
  /** With those that were later changed or taken back. */
  labels(): Promise<GradeLabel[]>;
  addLabel(label: GradeLabel): Promise<void>;
  /** The path of a local run. */
  folder?: string;
}

export interface Side {
  run: ViewedRun;
  /** If undefined, the two runs' variants are matched by name. */
  variant: string | undefined;
}

/** The projects that the caller may see, or null for all. */
type VisibleProjects = readonly string[] | null;

/** Where the dashboard's runs come from: a farm's store, or the run folders that `view` serves. */
export interface RunSource {
  /** Whether the runs are local folders, which need no sign-in and cannot be cancelled or resumed. */
  isLocal: boolean;
  overview(filter: RunFilter, visible: VisibleProjects): Promise<Overview>;
  /** @param name of the eval whose branches to give, or empty for all. */
  filterChoices(name: string, visible: VisibleProjects): Promise<FilterChoices>;
  trend(filter: TrendFilter, visible: VisibleProjects): Promise<Trend>;
  /** Throws a 404 if there is no such run that the caller may see. */
  open(id: string, visible: VisibleProjects): Promise<ViewedRun>;
  page(run: ViewedRun): Promise<Page>;
  compare(baseline: Side, current: Side): Promise<RunComparison>;
}
