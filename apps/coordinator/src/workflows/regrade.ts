import { Regrading } from "@evalfarm/decision";
import { RunGraders } from "@evalfarm/graders";
import {
  type Attempt,
  BASELINE,
  type Hash,
  type JobResult,
  MAIN,
  appFailureSchema,
  attemptSchema,
  graderKey,
  spendSchema,
  subjectTraits,
  toTextRef,
} from "@evalfarm/protocol";
import { linesOf, pluralize } from "@evalfarm/util";
import { writeArtifacts } from "../artifacts.ts";
import type { AcceptedResult } from "../store/results.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { Scope } from "../store/attempts.ts";
import type { PositionedCase } from "../store/cases.ts";
import { NO_EXECUTION } from "../store/results.ts";
import { REUSED_VERDICTS, earlierVerdict } from "../subjects/command/verdict-reuse.ts";
import type { Pass } from "../subjects/pass.ts";
import type { Subject } from "../subjects/subject.ts";
import { sweep } from "./sweep.ts";

const BATCH_SIZE = 200;

interface EarlierAttempt extends PositionedCase {
  earlier: Attempt;
  /** Where this run stores the same attempt. */
  scope: Scope;
}

async function* earlierAttempts(run: WorkflowRun, blob: Hash): AsyncGenerator<EarlierAttempt> {
  const all = await run.store.cases.all(run.id);
  const cases = new Map(all.map((item, position) => [item.id, { item, position }]));
  for await (const line of linesOf(run.blobs.open(blob))) {
    const earlier = attemptSchema.parse(JSON.parse(line));
    const scope = { run: run.id, measurement: MAIN, version: BASELINE, variant: earlier.variant };
    const positioned = cases.get(earlier.case_id);
    if (positioned) yield { earlier, scope, ...positioned };
  }
}

async function resultOf(earlier: Attempt, { blobs }: WorkflowRun): Promise<JobResult> {
  const failure = appFailureSchema.safeParse(earlier.status).data;
  return {
    kind: "run",
    failure: failure ? { status: failure, message: earlier.message ?? "" } : null,
    output: await toTextRef(earlier.output, blobs),
    stderr: await toTextRef(earlier.stderr, blobs),
    transcript: await toTextRef(JSON.stringify(earlier.transcript), blobs),
    artifacts: earlier.files ? await writeArtifacts(earlier.files, blobs) : null,
    metrics: earlier.sources?.app_metrics,
    spend: spendSchema.parse(earlier),
    log: null,
  };
}

/** Stores an earlier run's outputs and reusable verdicts as this run's results, so that only new grading is left. */
async function loadOutputs(run: WorkflowRun, blob: Hash): Promise<void> {
  const execution = NO_EXECUTION;
  const graders = new RunGraders(subjectTraits(run.spec).graders);
  const reused = new Map<string | null, number>();
  const results: AcceptedResult[] = [];
  for await (const { earlier, scope, position, item } of earlierAttempts(run, blob)) {
    if (earlier.status === "error" && earlier.duration_ms === null && earlier.output === "") continue;
    const key = { ...scope, item: position, repeat: earlier.repeat };
    results.push({ kind: "run", key, worker: "", execution, result: await resultOf(earlier, run) });
    for (const [index, prepared] of (await graders.prepare(item)).entries()) {
      const verdict = earlierVerdict(run, prepared, item, earlier);
      if (!verdict) continue;
      const own = { ...graderKey(key, index), measurement: REUSED_VERDICTS };
      results.push({
        kind: "grade",
        key: own,
        worker: "",
        execution,
        result: { kind: "grade", log: null, ...verdict },
      });
      reused.set(prepared.spec.name, (reused.get(prepared.spec.name) ?? 0) + 1);
    }
    if (results.length >= BATCH_SIZE) await run.store.results.accept(results.splice(0));
  }
  await run.store.results.accept(results);
  for (const [name, count] of reused) {
    run.notice(
      `Kept ${pluralize(count, "verdict")} of "${name}", which has not changed. To grade again, add --fresh.`,
    );
  }
}

async function reportChanges(run: WorkflowRun, blob: Hash): Promise<void> {
  const regrading = new Regrading();
  const batch: EarlierAttempt[] = [];
  async function compareBatch(): Promise<void> {
    const found = await Promise.all(
      batch.splice(0).map(async ({ earlier, scope, position, item }) => ({
        item,
        earlier,
        now: await run.store.attempts.find(scope, position, earlier.repeat),
      })),
    );
    for (const { item, earlier, now } of found) if (now) regrading.add(item, earlier, now);
  }
  for await (const attempt of earlierAttempts(run, blob)) {
    if (batch.push(attempt) === BATCH_SIZE) await compareBatch();
  }
  await compareBatch();
  run.update({ regrade: regrading.report() });
}

/** Grades an earlier run's outputs again, and reports which grades changed. */
export async function regrade(run: WorkflowRun, subject: Subject, pass: Pass, outputs: Hash): Promise<void> {
  await loadOutputs(run, outputs);
  await sweep(run, subject, pass).finally(() => reportChanges(run, outputs));
}
