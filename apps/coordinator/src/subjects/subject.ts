import type { LeakDetector } from "@evalfarm/decision";
import type {
  Case,
  ClimbSpec,
  Finding,
  Leak,
  MeteredCall,
  Probe,
  Tree,
  TrivialBaseline,
} from "@evalfarm/protocol";
import { type Json, pluralize } from "@evalfarm/util";
import { searchTree } from "@evalfarm/workspace";
import type { Scope } from "../store/attempts.ts";
import type { RunBlobs } from "../store/blobs.ts";
import type { Pass } from "./pass.ts";

/** What a run evaluates. Workflows measure through this, and `subjectOf` chooses the implementation. */
export interface Subject {
  /** Stores the attempts of a pass that the store does not have yet. */
  measure(pass: Pass): Promise<void>;
  /** Health findings that the attempts alone do not show, given those that they do. */
  findings(scopes: readonly Scope[], known: readonly Finding[]): Promise<Finding[]>;
  /** What trivial answers would score on a finished pass's cases. Empty if the subject cannot tell. */
  baselines(pass: Pass): Promise<TrivialBaseline[]>;
  /** For an audit: the probes that apply to a case. */
  probesOf?(item: Case): Promise<Probe[]>;
  /** Adds the subject's own result files and logs, if it has any, to the run folder. */
  publishFiles(): Promise<void>;
  /** The name of a version's file in `results/`. It may change once the measurement is known. */
  resultName(version: string, measurement?: string | null): Promise<string>;
  /** The model calls that a climb may report on before its verdict. */
  tuningCalls(scope: Scope): Promise<MeteredCall[]>;
  leakGuard(climb: ClimbSpec, cases: readonly Case[]): LeakGuard;
}

/** Finds the ways in which a subject's held-out and sealed cases could reach a proposer. */
export interface LeakGuard {
  /** The detector that patches are checked with. */
  detector: LeakDetector;
  /** A detector for each form that the cases' text can take, for redaction. */
  detectors: readonly LeakDetector[];
  /** The workspace files that reveal unseen cases, and warnings where the search may have missed some. */
  searchWorkspace(tree: Tree): Promise<{ paths: Set<string>; warnings: string[] }>;
  /** The same files in a `propose_context` folder. */
  searchContext(tree: Tree): Promise<Set<string>>;
  /** Makes a tuning case's output safe for the proposer to read. */
  redactOutput(value: Json): Json;
}

export async function filesQuoting(
  detectors: readonly LeakDetector[],
  tree: Tree,
  blobs: RunBlobs,
): Promise<Set<string>> {
  const find = (text: string): Leak[] => detectors.flatMap((detector) => detector.unseenIn(text));
  return new Set((await searchTree(tree, (file) => blobs.open(file.hash), find)).keys());
}

/** Says how many unseen cases are too short to be found in a file. Null if none is. */
export function describeUnsearchable(cases: readonly Case[], detector: LeakDetector): string | null {
  const unseen = cases.filter((item) => item.split !== "tuning").length;
  const count = unseen - detector.searchableUnseenCases;
  return count > 0
    ? `${count} of ${pluralize(unseen, "unseen case")} have too little text to search for`
    : null;
}
