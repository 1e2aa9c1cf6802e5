import {
  casesOfShards,
  declaredSplit,
  excludeCases,
  inheritSplit,
  requireClimbableSplit,
  requireSameCases,
  withManifest,
} from "@evalfarm/decision";
import { parseResults } from "@evalfarm/formats";
import {
  type Blobs,
  type Case,
  type CommandFailure,
  type ImportedAttempt,
  type ImportedResults,
  type JobKey,
  type ResultOf,
  SKIPPED,
  type SuiteSpec,
  fromTextRef,
  toTextRef,
} from "@evalfarm/protocol";
import { UserError, containerHint, globMatcher } from "@evalfarm/util";
import { inheritanceOf } from "../../inheritance.ts";
import { IncompleteError } from "../../run.ts";
import { type WorkflowRun, comparable } from "../../workflow-run.ts";
import type { Scope, StoredAttempt } from "../../store/attempts.ts";
import { NO_OUTPUT } from "../pass.ts";

export interface SuiteResult {
  key: JobKey;
  result: ResultOf<"evaluate" | "error">;
}

type Unnumbered = Omit<StoredAttempt, "repeat">;

/** A shard's parsed results, or why it produced none. Every case that the other shards omit then fails that way. */
type Shard = ImportedResults | CommandFailure;

function nameOf({ spec }: WorkflowRun, { version, variant, repeat }: JobKey, shard = ""): string {
  const parts = [spec.climb ? version : variant, spec.repeats > 1 ? `repeat ${repeat}` : "", shard];
  return `evaluate (${parts.filter(Boolean).join(", ")})`;
}

function isCandidate({ state }: WorkflowRun, version: string): boolean {
  return state.climb?.kept.every(({ name }) => name !== version) ?? false;
}

async function toStored(imported: ImportedAttempt, blobs: Blobs): Promise<Unnumbered> {
  const { case_id: _, ...attempt } = imported;
  const output = await toTextRef(attempt.output, blobs);
  const transcript = await toTextRef(JSON.stringify(attempt.transcript), blobs);
  return { ...attempt, output, stderr: "", calls: [], bodies: [], transcript };
}

/** Stores a suite's cases, which are known only from its first result. */
async function recordCases(run: WorkflowRun, spec: SuiteSpec, found: readonly Case[]): Promise<void> {
  const described = withManifest(found, spec.manifest);
  const declared = declaredSplit(described, spec.split) ?? described;
  const split = run.spec.climb?.from
    ? inheritSplit(declared, (await inheritanceOf(run)).splits, spec.exclude_cases)
    : { cases: declared, notices: [] };
  run.notice(...split.notices);
  const { cases } = excludeCases(split.cases, spec.exclude_cases);
  if (run.spec.climb) requireClimbableSplit(cases);
  await run.store.cases.add(
    run.id,
    cases.map((item, position) => ({ position, item })),
  );
}

async function requireKnownCases(
  run: WorkflowRun,
  spec: SuiteSpec,
  name: string,
  shards: Shard[],
): Promise<void> {
  const known = await run.store.cases.all(run.id);
  const matchesExclusion = globMatcher(spec.exclude_cases);
  const knownIds = new Set(known.map((item) => item.id));
  const isExcluded = (id: string): boolean => !knownIds.has(id) && matchesExclusion(id);
  const finished = shards.flatMap((shard, index) =>
    "status" in shard ? [] : { number: index + 1, cases: shard.cases },
  );
  const found = casesOfShards(finished, isExcluded, name);
  if (known.length === 0) return recordCases(run, spec, found);
  const foundIds = new Set(found.map((item) => item.id));
  const expected = finished.length === shards.length ? known : known.filter(({ id }) => foundIds.has(id));
  const included = found.filter(({ id }) => !isExcluded(id));
  run.notice(...requireSameCases(expected, included, name));
}

async function parseFile(
  run: WorkflowRun,
  spec: SuiteSpec,
  name: string,
  result: ResultOf<"evaluate">,
): Promise<Shard> {
  /** A suite that tried to start a container gets that error in place of its symptom. */
  async function refuseContainers(reported = ""): Promise<void> {
    const printed = await Promise.all(
      [result.stdout, result.stderr].map((ref) => fromTextRef(ref, run.blobs)),
    );
    const hint = containerHint([...printed, reported].join("\n"));
    if (hint) throw new UserError(`${name} tried to start a container.${hint}`);
  }
  if (result.file === null) {
    await refuseContainers();
    throw new UserError(
      `${name} wrote no result file: it ${result.failure?.message ?? "exited with code 0"}. It must write its results to {output}, or one ${spec.result_suffix} file (see result_suffix) to {output_dir}; its logs are in the run folder's suite/.`,
    );
  }
  const options = { name: `the result of ${name}`, threshold: spec.threshold, format: spec.format };
  const imported = await parseResults(await run.blobs.read(result.file), options).catch(async (error) => {
    await refuseContainers();
    throw error;
  });
  if (imported.incomplete !== null) {
    await refuseContainers();
    throw new UserError(
      `${name} stopped before its end: ${imported.incomplete}. Its logs are in the run folder's suite/.${containerHint(imported.incomplete)}`,
    );
  }
  // A test runner reports a missing Docker engine as failed tests, which would look like a pass rate of 0%.
  if (imported.attempts.every(({ status, output }) => status !== "passed" && output === "")) {
    const [first] = imported.attempts;
    await refuseContainers(JSON.stringify([first?.message, first?.checks]));
  }
  return imported;
}

async function readShard(run: WorkflowRun, spec: SuiteSpec, { key, result }: SuiteResult): Promise<Shard> {
  const name = nameOf(run, key, spec.shards > 1 ? `shard ${key.item + 1} of ${spec.shards}` : "");
  if (result.kind === "error") throw new IncompleteError(`${name} could not be run: ${result.message}.`);
  const shard = await parseFile(run, spec, name, result).catch((error: unknown): CommandFailure => {
    // A candidate edit that keeps the suite from finishing counts as failing. A kept version has finished before, so
    // its failure stops the run.
    if (!isCandidate(run, key.version) || !(error instanceof UserError)) throw error;
    return (result.file === null && result.failure) || { status: "crashed", message: error.message };
  });
  if ("status" in shard) return shard;
  // A suite runs whole, so the only way not to reuse its errors is to run it again.
  if (shard.attempts.some(({ status, stop_reason }) => status === "error" && stop_reason !== SKIPPED)) {
    await run.store.results.forgetWork("evaluate", key);
  }
  const { reused_from } = result;
  return reused_from ? { ...shard, attempts: shard.attempts.map((own) => ({ reused_from, ...own })) } : shard;
}

async function readRepeat(
  run: WorkflowRun,
  spec: SuiteSpec,
  name: string,
  results: SuiteResult[],
): Promise<Shard[]> {
  const shards: Shard[] = [];
  for (const result of results) shards.push(await readShard(run, spec, result));
  await requireKnownCases(run, spec, name, shards);
  return shards;
}

/**
 * Turns a suite's result files into attempts, numbered consecutively across its repeats.
 * @param repeats for each repeat, its shards' results in order.
 * @returns the errors that kept any of them from being read.
 */
export async function importSuite(
  run: WorkflowRun,
  spec: SuiteSpec,
  scope: Scope,
  repeats: SuiteResult[][],
): Promise<unknown[]> {
  const byCase = new Map<string, Unnumbered[]>();
  const failures: { attempt: Unnumbered; reported: ReadonlySet<string> }[] = [];
  const errors: unknown[] = [];
  for (const results of repeats) {
    const [first] = results;
    if (!first) continue;
    const shards = await readRepeat(run, spec, nameOf(run, first.key), results).catch(
      async (error: unknown) => {
        errors.push(error);
        if (error instanceof UserError) await run.store.results.redoOnResume(first.key, "evaluate");
      },
    );
    if (!shards) continue;
    const imported = shards.flatMap((shard) => ("status" in shard ? [] : shard.attempts));
    const failure = shards.find((shard) => "status" in shard);
    if (failure) {
      const reported = new Set(imported.map((attempt) => attempt.case_id));
      failures.push({ attempt: { ...NO_OUTPUT, ...failure, checks: {} }, reported });
    }
    for (const attempt of imported.sort((a, b) => a.repeat - b.repeat)) {
      const attempts = byCase.get(attempt.case_id) ?? [];
      attempts.push(await toStored(comparable(run, attempt), run.blobs));
      byCase.set(attempt.case_id, attempts);
    }
  }
  const failuresOf = (id: string): Unnumbered[] =>
    failures.flatMap(({ attempt, reported }) => (reported.has(id) ? [] : attempt));
  const rows = (await run.store.cases.all(run.id)).flatMap((item, position) =>
    [...(byCase.get(item.id) ?? []), ...failuresOf(item.id)].map((attempt, index) => ({
      position,
      attempt: { ...attempt, repeat: index + 1 },
    })),
  );
  for (const status of await run.store.attempts.replaceAll(scope, rows)) run.metrics.attempts.inc({ status });
  return errors;
}
