// What a climb needs from a subject that attempts one case at a time.
import { LeakDetector } from "@evalfarm/decision";
import {
  type Case,
  type ClimbSpec,
  type GraderSpec,
  type MeteredCall,
  subjectTraits,
} from "@evalfarm/protocol";
import { attemptedCases } from "../attempt-reader.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { Scope } from "../store/attempts.ts";
import { type LeakGuard, describeUnsearchable, filesQuoting } from "./subject.ts";

export function gradersOf({ spec }: WorkflowRun): readonly GraderSpec[] {
  return subjectTraits(spec).graders;
}

/**
 * The app sees one case at a time and the CLI has already searched its workspace, so only `propose_context` is left to
 * search.
 */
export function caseLeakGuard(run: WorkflowRun, climb: ClimbSpec, cases: readonly Case[]): LeakGuard {
  const detector = new LeakDetector(cases, climb.leak_min_chars, gradersOf(run));
  const unsearchable = describeUnsearchable(cases, detector);
  const warning = `${unsearchable}, so a workspace file with their answers would go unnoticed. Leave any such file out with ignore, and list what the proposer needs in propose_sees.`;
  const warnings = unsearchable ? [warning] : [];
  return {
    detector,
    detectors: [detector],
    searchWorkspace: () => Promise.resolve({ paths: new Set(), warnings }),
    searchContext: (tree) => filesQuoting([detector], tree, run.blobs),
    redactOutput: (value) => value,
  };
}

export async function tuningCalls(run: WorkflowRun, scope: Scope): Promise<MeteredCall[]> {
  const calls: MeteredCall[] = [];
  for await (const { attempts } of attemptedCases(run.store, scope, ({ split }) => split === "tuning")) {
    for (const attempt of attempts) calls.push(...attempt.calls);
  }
  return calls;
}
