import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import {
  ApiRefusal,
  type ReuseSource,
  type RunSpec,
  describeReused,
  hashSchema,
  isCommand,
  isPrompt,
  subjectTraits,
  jobResultSchema,
  runIdSchema,
  whyNoReuse,
} from "@evalfarm/protocol";
import { UserError, linesOf, parseJson } from "@evalfarm/util";
import * as z from "zod";
import { mainSettingsOf, whyNoSource } from "../reuse/earlier-results.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { ReusableResult } from "../store/reusable-results.ts";
import type { StoredRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";

const RESULTS_PER_COMMIT = 200;

const packLineSchema = z.object({ work: hashSchema, origin: runIdSchema, result: jobResultSchema });

/** Another project's run is as unknown as one that does not exist. */
async function sourceIn(store: Store, project: string, id: string): Promise<StoredRun | undefined> {
  const found = await store.runs.find(id);
  return found?.owner.project === project ? found : undefined;
}

/**
 * Refuses a submission before it pays for what it meant to reuse.
 * @param known the sources that the run had before this resume, which may have been deleted since.
 */
export async function requireSources(
  store: Store,
  project: string,
  spec: RunSpec,
  known: readonly ReuseSource[] = [],
): Promise<void> {
  const refusal = spec.reuse && whyNoReuse(spec);
  if (refusal) throw new ApiRefusal(400, refusal);
  for (const { run, sent } of spec.reuse?.sources ?? []) {
    if (sent || known.some((source) => source.run === run)) continue;
    const source = await sourceIn(store, project, run);
    const reason = source
      ? whyNoSource(source)
      : `the project ${project} has no such run, and reuse never crosses projects`;
    if (reason) throw new ApiRefusal(409, `Cannot reuse the run ${run}: ${reason}.`);
  }
}

async function* reusableOf(
  { store, blobs }: WorkflowRun,
  { run, sent }: ReuseSource,
): AsyncGenerator<ReusableResult> {
  if (!sent) yield* store.results.reusableOf(run);
  for (const pack of sent?.packs ?? []) {
    for await (const line of linesOf(blobs.open(pack))) {
      const { data } = packLineSchema.safeParse(parseJson(line));
      if (!data) throw new UserError(`Cannot reuse the run ${run}: one of its results cannot be read.`);
      yield { work: data.work, origin: data.origin, body: JSON.stringify(data.result) };
    }
  }
}

async function load(run: WorkflowRun, source: ReuseSource): Promise<void> {
  const stored = source.sent ? undefined : await sourceIn(run.store, run.owner.project, source.run);
  const theirs = source.sent?.settings ?? (stored && mainSettingsOf(stored));
  if (!theirs) return run.notice(`The run ${source.run} has been deleted, so no more is reused from it.`);
  const changed = Object.entries(mainSettingsOf(run)).filter(([name, own]) => (theirs[name] ?? own) !== own);
  if (changed.length > 0) {
    const names = changed.map(([name]) => name).join(", ");
    run.notice(`Changed since the run ${source.run}: ${names}. What depends on that is not reused.`);
  }
  const batch: ReusableResult[] = [];
  for await (const result of reusableOf(run, source)) {
    if (batch.push(result) < RESULTS_PER_COMMIT) continue;
    await run.store.reusable.add(run.id, batch.splice(0));
    await yieldToEventLoop();
    run.signal.throwIfAborted();
  }
  await run.store.reusable.add(run.id, batch);
}

async function report(run: WorkflowRun): Promise<void> {
  const reused = await run.store.results.reusedBy(run.id);
  const { reuse } = run.spec;
  run.update({ reused });
  if (!reuse?.dry_run) run.notice(`Reused ${describeReused(reused)}.`);
  const app = subjectTraits(run.spec).app ?? [];
  if (reused.jobs.length > 0 && !isCommand(app) && !isPrompt(app)) {
    run.notice("A service is known only by its address, so reused attempts do not show a later deployment.");
  }
}

/** Offers the results of the run's sources to its jobs for as long as `workflow` lasts. */
export async function withSources(run: WorkflowRun, workflow: () => Promise<void>): Promise<void> {
  if (!run.spec.reuse) return workflow();
  try {
    run.startProgress("reading earlier results");
    for (const source of run.spec.reuse.sources) await load(run, source);
    await workflow();
  } finally {
    await report(run);
    while ((await run.store.reusable.clearBatch(run.id)) > 0) await yieldToEventLoop();
  }
}
