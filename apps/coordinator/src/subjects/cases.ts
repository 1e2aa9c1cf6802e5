import type { Case, JobKey } from "@evalfarm/protocol";
import type { Run } from "../run.ts";
import type { StoredAttempt } from "../store/attempts.ts";
import { type Pass, inWindow, scopeOf, scopesOf } from "./pass.ts";
import { type PlannedJob, interleaved } from "./plan.ts";

/** One attempt that is still to be made. */
export interface PlannedAttempt extends PlannedJob {
  item: Case;
}

export type AttemptListener = (key: JobKey, item: Case, attempt: StoredAttempt) => Promise<void>;

function planAttempts(run: Run, pass: Pass, repeats: number): AsyncGenerator<PlannedAttempt> {
  return interleaved({ versions: pass.versions, variants: run.spec.variants, repeats }, async function* () {
    for await (const placed of run.store.cases.inOrder(run.id)) if (pass.includes(placed.item)) yield placed;
  });
}

/** Makes and records each attempt of a pass that the store does not have yet. */
export async function attemptCases(
  run: Run,
  pass: Pass,
  makeAttempt: (planned: PlannedAttempt) => Promise<StoredAttempt>,
  onRecorded?: AttemptListener,
): Promise<void> {
  const { attempts } = run.store;
  let total = 0;
  for await (const _ of planAttempts(run, pass, 1)) total += pass.repeats;
  const progress = run.startProgress(pass.label, total);

  // A fresh pass skips the lookup for each attempt.
  const isResumed = scopesOf(run, pass).some((scope) => attempts.hasAny(scope));
  await inWindow(run, planAttempts(run, pass, pass.repeats), async (planned) => {
    const { position, repeat, item } = planned;
    const scope = scopeOf(run, pass.measurement, planned.version.name, planned.variant);
    if (isResumed && attempts.isSettled(scope, position, repeat)) {
      progress.reused += 1;
    } else {
      const attempt = await makeAttempt(planned);
      if (await attempts.record(scope, position, attempt)) {
        run.metrics.attempts.inc({ status: attempt.status });
      }
      await onRecorded?.({ item: position, repeat, ...scope }, item, attempt);
    }
    progress.done += 1;
  });
}

/** The first attempt at each case of a pass, for each version and variant. */
export async function* firstAttempts(
  run: Run,
  pass: Pass,
): AsyncGenerator<{ planned: PlannedAttempt; attempt: StoredAttempt }> {
  for await (const planned of planAttempts(run, pass, 1)) {
    const scope = scopeOf(run, pass.measurement, planned.version.name, planned.variant);
    const [attempt] = run.store.attempts.ofCase(scope, planned.position);
    if (attempt) yield { planned, attempt };
  }
}
