import { Regrading } from "@evalfarm/decision";
import {
  type Attempt,
  BASELINE,
  type Hash,
  type JobResult,
  MAIN,
  appFailureSchema,
  attemptSchema,
  spendSchema,
  toTextRef,
} from "@evalfarm/protocol";
import { linesOf } from "@evalfarm/util";
import { writeArtifacts } from "../artifacts.ts";
import type { Run } from "../run.ts";
import type { PlacedCase } from "../store/cases.ts";
import type { Pass } from "../subjects/pass.ts";
import type { Subject } from "../subjects/subject.ts";
import { sweep } from "./sweep.ts";

async function* earlierAttempts(run: Run, blob: Hash): AsyncGenerator<{ earlier: Attempt } & PlacedCase> {
  const cases = new Map(
    (await run.store.cases.all(run.id)).map((item, position) => [item.id, { item, position }]),
  );
  for await (const line of linesOf(run.blobs.open(blob))) {
    const earlier = attemptSchema.parse(JSON.parse(line));
    const placed = cases.get(earlier.case_id);
    if (placed) yield { earlier, ...placed };
  }
}

async function resultOf(earlier: Attempt, { blobs }: Run): Promise<JobResult> {
  const failure = appFailureSchema.safeParse(earlier.status).data;
  return {
    kind: "run",
    failure: failure ? { status: failure, message: earlier.message ?? "" } : null,
    output: await toTextRef(earlier.output, blobs),
    stderr: await toTextRef(earlier.stderr, blobs),
    transcript: await toTextRef(JSON.stringify(earlier.transcript), blobs),
    artifacts: earlier.files ? await writeArtifacts(earlier.files, blobs) : null,
    spend: spendSchema.parse(earlier),
    log: null,
  };
}

/** Stores an earlier run's outputs as this run's results, so that only grading is left to do. */
async function loadOutputs(run: Run, blob: Hash): Promise<void> {
  for await (const { earlier, position } of earlierAttempts(run, blob)) {
    if (earlier.status === "error" && earlier.duration_ms === null && earlier.output === "") continue;
    const key = {
      run: run.id,
      measurement: MAIN,
      version: BASELINE,
      variant: earlier.variant,
      item: position,
      repeat: earlier.repeat,
    };
    // The empty execution id keeps this result out of the averages from which later runs are estimated.
    run.store.results.accept([
      {
        kind: "run",
        key,
        worker: "",
        execution: { id: "", duration_ms: 0, model_ms: 0, limiter_ms: 0 },
        result: await resultOf(earlier, run),
      },
    ]);
  }
}

async function reportChanges(run: Run, blob: Hash): Promise<void> {
  const regrading = new Regrading();
  for await (const { earlier, position, item } of earlierAttempts(run, blob)) {
    const scope = { run: run.id, measurement: MAIN, version: BASELINE, variant: earlier.variant };
    const now = run.store.attempts.find(scope, position, earlier.repeat);
    if (now) regrading.add(item, earlier, now);
  }
  run.update({ regrade: regrading.report() });
}

/** Grades an earlier run's outputs again, and reports which grades changed. */
export async function regrade(run: Run, subject: Subject, pass: Pass, outputs: Hash): Promise<void> {
  await loadOutputs(run, outputs);
  await sweep(run, subject, pass).finally(() => reportChanges(run, outputs));
}
