import type { Case, JobKey } from "@evalfarm/protocol";
import { hasDefaultLimit, noticeDefaultLimit, updateLimits } from "../ledger/run-limits.ts";
import { type WorkflowRun, comparable } from "../workflow-run.ts";
import { STOPPED_FOR_NOW, type Scope, type StoredAttempt } from "../store/attempts.ts";
import { type CanarySource, makeCanaries, needsCanaries, tryEachVariant } from "./canary.ts";
import { type Pass, inWindow, scopeOf, scopesOf } from "./pass.ts";
import { type PlannedJob, interleaved } from "./plan.ts";

/** One attempt that is still to be made. */
export interface PlannedAttempt extends PlannedJob {
  item: Case;
}

export type AttemptListener = (key: JobKey, item: Case, attempt: StoredAttempt) => Promise<void>;

type AttemptHooks = Pick<CanarySource<PlannedAttempt>, "isGraderBroken"> & { onRecorded?: AttemptListener };

function planAttempts(
  run: WorkflowRun,
  pass: Pass,
  repeats: number,
  variants = run.spec.variants,
): AsyncGenerator<PlannedAttempt> {
  return interleaved({ versions: pass.versions, variants, repeats }, async function* () {
    for await (const placed of run.store.cases.inOrder(run.id, pass.positions)) {
      if (pass.includes(placed.item)) yield placed;
    }
  });
}

/** Opens something for each version and variant of a pass, and finds the one of a planned attempt. */
function forEachArm<Value>(
  run: WorkflowRun,
  pass: Pass,
  open: (scope: Scope, arms: number) => Value,
): (planned: PlannedJob) => Value | undefined {
  const scopes = scopesOf(run, pass);
  const values = new Map(
    scopes.map((scope) => [`${scope.version} ${scope.variant}`, open(scope, scopes.length)]),
  );
  return ({ version, variant }) => values.get(`${version.name} ${variant.name}`);
}

/** Makes and records each attempt of a pass that the store does not have yet. */
export async function attemptCases(
  run: WorkflowRun,
  pass: Pass,
  makeAttempt: (planned: PlannedAttempt) => Promise<StoredAttempt>,
  hooks: AttemptHooks = {},
): Promise<void> {
  const { attempts } = run.store;
  let total = 0;
  for await (const planned of planAttempts(run, pass, 1)) total += pass.repeatsOf?.(planned) ?? pass.repeats;
  const progress = run.startProgress(pass.label, total);

  const scopeFor = ({ version, variant }: PlannedAttempt): Scope =>
    scopeOf(run, pass.measurement, version.name, variant);
  const record = async (planned: PlannedAttempt, attempt: StoredAttempt): Promise<void> => {
    const [{ position, repeat, item }, scope] = [planned, scopeFor(planned)];
    if (await attempts.record(scope, position, attempt)) run.metrics.attempts.inc({ status: attempt.status });
    await hooks.onRecorded?.({ item: position, repeat, ...scope }, item, attempt);
    progress.done += 1;
  };
  // Attempts that the default limit stopped count only if the budget then lasts for the whole pass. Until then, the
  // budget may just be too small. They are few, since each has spent a large part of it.
  const stopped: [PlannedAttempt, StoredAttempt][] = [];
  const settle = async (planned: PlannedAttempt, made: StoredAttempt): Promise<void> => {
    const attempt = comparable(run, made);
    if (attempt.status !== "over_limit" || !hasDefaultLimit(run)) return record(planned, attempt);
    stopped.push([planned, attempt]);
    noticeDefaultLimit(run);
    await attempts.record(scopeFor(planned), planned.position, { ...attempt, ...STOPPED_FOR_NOW });
  };
  const perform = async (planned: PlannedAttempt): Promise<void> =>
    settle(planned, await makeAttempt(planned));

  // A fresh pass skips the lookup for each attempt.
  const isResumed = (await Promise.all(scopesOf(run, pass).map((scope) => attempts.hasAny(scope)))).includes(
    true,
  );
  const canaries = new Set<string>();
  const nameOf = ({ position, variant }: PlannedAttempt): string => `${position} ${variant.name}`;
  if (needsCanaries(run, pass, total)) {
    await tryEachVariant(run, pass, async (variant) => {
      const plan = (): AsyncGenerator<PlannedAttempt> => planAttempts(run, pass, 1, [variant]);
      const { made, fault } = await makeCanaries(run, { plan, makeAttempt, ...hooks });
      for (const [planned, attempt] of made) {
        canaries.add(nameOf(planned));
        await settle(planned, attempt);
      }
      return fault;
    });
  }
  // What was stopped before goes last, or it would spend each higher budget ahead of the attempts that have not run.
  const last: PlannedAttempt[] = [];
  const settledIn = forEachArm(run, pass, (scope) => attempts.settledIn(scope));
  async function* unsettled(): AsyncGenerator<PlannedAttempt> {
    for await (const planned of planAttempts(run, pass, pass.repeats)) {
      if (pass.repeatsOf && planned.repeat > pass.repeatsOf(planned)) continue;
      if (planned.repeat === 1 && canaries.has(nameOf(planned))) continue;
      if (isResumed && (await settledIn(planned)?.(planned.position, planned.repeat))) {
        progress.reused += 1;
        progress.done += 1;
      } else yield planned;
    }
  }
  await inWindow(run, unsettled(), async (planned) => {
    const earlier =
      isResumed && hasDefaultLimit(run)
        ? await attempts.find(scopeFor(planned), planned.position, planned.repeat)
        : undefined;
    if (earlier?.stop_reason === STOPPED_FOR_NOW.stop_reason) last.push(planned);
    else await perform(planned);
  });
  if (last.length > 0) await inWindow(run, last.values(), perform);
  // The budget can be raised while the pass runs.
  while (stopped.length > 0 && (await updateLimits(run, run.spec.climb !== null))) {
    await inWindow(run, stopped.splice(0).values(), ([planned]) => perform(planned));
  }
  for (const entry of stopped) await record(...entry);
}

/** The first attempt at each case of a pass, for each version and variant. */
export async function* firstAttempts(
  run: WorkflowRun,
  pass: Pass,
): AsyncGenerator<{ planned: PlannedAttempt; attempt: StoredAttempt }> {
  const readerOf = forEachArm(run, pass, (scope, arms) => run.store.attempts.readerOf(scope, arms));
  for await (const planned of planAttempts(run, pass, 1)) {
    const [attempt] = (await readerOf(planned)?.(planned.position)) ?? [];
    if (attempt) yield { planned, attempt };
  }
}
