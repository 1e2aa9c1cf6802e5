// Before a paid run fans out, one attempt of each variant goes all the way through.
import {
  BASELINE,
  type Case,
  MAIN,
  type MeteredCall,
  UNREACHABLE,
  type Variant,
  attemptUpstreams,
  errorResult,
  hasDirectApp,
  wasFiltered,
  wasGraded,
} from "@evalfarm/protocol";
import { IncompleteError } from "../run.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { StoredAttempt } from "../store/attempts.ts";
import { type Pass, errorAttempt, scopeOf } from "./pass.ts";
import { type PlannedJob, armsOf } from "./plan.ts";

/** After this many attempts that prove nothing, the app just fails often. */
const MAX_CANARIES = 3;

/** How servers that do not answer 404 say that they lack a model. */
const UNKNOWN_MODEL =
  /(?:invalid|unknown|no such|not a valid) model\b|\bmodel\b(?: identifier| id| name| [`'"]\S+)? (?:is invalid|(?:was |is )?not found|does not exist)/i;

/** What an attempt shows of the run's setup. A `suspect` fault may be its case's alone. */
type CanaryOutcome = { kind: "works" | "untested" } | { kind: "suspect" | "broken"; cause: string };

/** Later passes of a climb follow a whole baseline, and an audit's probes are meant to fail. */
export function needsCanaries({ spec }: WorkflowRun, { measurement, versions }: Pass, jobs: number): boolean {
  const isFirst = measurement === MAIN && versions[0]?.name === BASELINE;
  return isFirst && !spec.audit && !spec.reuse?.dry_run && attemptUpstreams(spec).length > 0 && jobs > 1;
}

/** The fault that calls show, if they end with one that was refused, to a model that answered none. */
export function refusalIn(calls: readonly MeteredCall[]): CanaryOutcome | undefined {
  const last = calls.at(-1);
  const model = last?.model?.asked;
  if (
    !last?.error ||
    !model ||
    wasFiltered(last) ||
    !(last.status && last.status >= 400 && last.status < 500)
  ) {
    return undefined;
  }
  if (calls.some((call) => call.error === null && call.model?.asked === model)) return undefined;
  const cause = `the ${last.by}'s call to the model "${model}" was refused: ${last.error}`;
  return { kind: last.status === 404 || UNKNOWN_MODEL.test(last.error) ? "broken" : "suspect", cause };
}

/** @param isGraderBroken is asked if the app answered and its grading failed. */
async function outcomeOf(
  run: WorkflowRun,
  attempt: StoredAttempt,
  isGraderBroken: () => Promise<boolean>,
): Promise<CanaryOutcome> {
  const { status, message, calls, duration_ms } = attempt;
  if (status === "passed") return { kind: "works" };
  const ofApp = refusalIn(calls.filter(({ by }) => by === "app"));
  const refusal = ofApp ?? refusalIn(calls.filter(({ by }) => by !== "app"));
  if (refusal?.kind === "broken") return refusal;
  const unreached = calls.find(({ error }) => error?.includes(UNREACHABLE))?.error;
  if (status === "error" && unreached) return { kind: "broken", cause: unreached };
  if (status === "crashed" && hasDirectApp(run.spec) && !wasFiltered(attempt)) {
    return { kind: "suspect", cause: message ?? "" };
  }
  if (status === "error" && duration_ms !== null && message !== null) {
    return { kind: (await isGraderBroken()) ? "broken" : "suspect", cause: message };
  }
  if (refusal) return refusal;
  // Another try at what ran into a limit or an outage would take as long.
  const wasSlow = status === "error" ? calls.length > 0 : status !== "crashed";
  return { kind: wasGraded(attempt) || wasSlow ? "works" : "untested" };
}

export interface CanarySource<Planned> {
  /** One variant's first attempt at each case. */
  plan(this: void): AsyncIterable<Planned>;
  makeAttempt(this: void, planned: Planned): Promise<StoredAttempt>;
  /** Whether grading, which failed on `attempt`, fails on another case too. Absent where each case has its own grader. */
  isGraderBroken?(this: void, attempt: StoredAttempt, other: Planned): Promise<boolean>;
}

/**
 * Makes a variant's first attempts one at a time, until one shows whether the run's setup works.
 * @returns those attempts, to be recorded, and the fault that should stop the run.
 */
export async function makeCanaries<Planned extends PlannedJob & { item: Case }>(
  run: WorkflowRun,
  { plan, makeAttempt, isGraderBroken }: CanarySource<Planned>,
): Promise<{ made: Map<Planned, StoredAttempt>; fault?: string }> {
  const { attempts, results } = run.store;
  const made = new Map<Planned, StoredAttempt>();
  const suspects: [Planned, StoredAttempt][] = [];
  for await (const planned of plan()) {
    const scope = scopeOf(run, MAIN, BASELINE, planned.variant);
    const stored = await attempts.find(scope, planned.position, 1);
    if (stored && wasGraded(stored)) break;
    // A resume starts with a case that is new, since the last fault may have been one case's alone.
    if (stored) continue;
    const attempt = await makeAttempt(planned);
    made.set(planned, attempt);
    const outcome = await outcomeOf(run, attempt, async () => {
      for await (const other of isGraderBroken ? plan() : []) {
        if (other.position !== planned.position) return isGraderBroken?.(attempt, other) ?? false;
      }
      return false;
    });
    if ("cause" in outcome) {
      suspects.push([planned, attempt]);
      // Whoever resumes has seen what was only suspect.
      const isConvincing = suspects.length === MAX_CANARIES && !(await attempts.hasAny(scope));
      if (outcome.kind === "broken" || isConvincing) {
        // These are the setup's failures and not the app's, so a resume makes them again.
        for (const [each, { status, calls, bodies }] of suspects) {
          if (status === "error") continue;
          made.set(each, { ...errorAttempt(1, errorResult(outcome.cause)), calls, bodies });
          await results.redoAttemptOnResume({ item: each.position, repeat: 1, ...scope });
        }
        const earlier = suspects.length > 1 ? ` and the ${suspects.length - 1} before it` : "";
        return { made, fault: `on case "${planned.item.id}"${earlier}, ${outcome.cause}` };
      }
    }
    if (outcome.kind === "works" || made.size === MAX_CANARIES) break;
  }
  return { made };
}

/**
 * Tries the first variant alone, which tests what all share, such as the graders. Then the others side by side.
 * @param tryVariant gives the fault that should stop the run, if it finds one.
 */
export async function tryEachVariant(
  { spec }: WorkflowRun,
  { versions }: Pass,
  tryVariant: (variant: Variant) => Promise<string | undefined>,
): Promise<void> {
  const variants = armsOf(versions, spec.variants).map(({ variant }) => variant);
  for (const group of [variants.slice(0, 1), variants.slice(1)]) {
    // Each may already be paid for, so all finish.
    const results = await Promise.allSettled(group.map(tryVariant));
    const faults = results.flatMap((result, index) => {
      if (result.status === "rejected") throw result.reason;
      const which = variants.length > 1 ? `In the variant ${group[index]?.name}, ` : "";
      return result.value === undefined ? [] : `${which}${result.value.replace(/\.$/, "")}.`;
    });
    if (faults.length === 0) continue;
    const listed = faults
      .slice(0, 3)
      .join(" ")
      .replace(/^./, (letter) => letter.toUpperCase());
    throw new IncompleteError(`it stopped before it fanned out, since a first attempt failed. ${listed}`);
  }
}
