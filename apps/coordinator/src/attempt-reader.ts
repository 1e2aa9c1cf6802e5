import { type CaseTally, type Measurement, sharingTallier } from "@evalfarm/decision";
import {
  type Attempt,
  BASELINE,
  type Blobs,
  type CallBodies,
  type CallLog,
  type Case,
  type FetchRecord,
  type Hash,
  MAIN,
  type MeteredCall,
  type ModelCall,
  type TextRef,
  fromTextRef,
  tagsOf,
} from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import { readArtifacts } from "./artifacts.ts";
import { readAhead } from "./read-ahead.ts";
import type { Scope, StoredAttempt } from "./store/attempts.ts";
import type { PositionedCase } from "./store/cases.ts";
import type { StoredRun } from "./store/runs.ts";
import type { Store } from "./store/store.ts";

export async function loadCalls(
  calls: readonly MeteredCall[],
  bodies: readonly TextRef[],
  blobs: Blobs,
): Promise<ModelCall[]> {
  const texts = await Promise.all(bodies.map((ref) => fromTextRef(ref, blobs)));
  const exchanged = texts.flatMap((text) => JSON.parse(text) as CallBodies[]);
  return calls.map((call, index) => ({ ...call, request: null, response: null, ...exchanged[index] }));
}

async function loadFetches(refs: readonly TextRef[], blobs: Blobs): Promise<FetchRecord[]> {
  const texts = await Promise.all(refs.map((ref) => fromTextRef(ref, blobs)));
  return texts.flatMap((text) => JSON.parse(text) as FetchRecord[]);
}

/** Joins a stored attempt with its case, and reads its long texts from their blobs. */
export async function loadAttempt(
  scope: Scope,
  item: Case,
  { bodies, fetches, artifacts, ...stored }: StoredAttempt,
  blobs: Blobs,
): Promise<Attempt> {
  const tags = tagsOf(item);
  return {
    version: scope.version,
    measurement: scope.measurement,
    variant: scope.variant,
    case_id: item.id,
    split: item.split ?? null,
    group: item.group ?? null,
    suite: item.suite ?? null,
    ...(tags.length > 0 && { tags }),
    input: item.input,
    expected: item.expected ?? null,
    ...(item.files !== undefined && { case_files: item.files }),
    ...(item.script !== undefined && { case_script: item.script }),
    ...stored,
    output: await fromTextRef(stored.output, blobs),
    stderr: await fromTextRef(stored.stderr, blobs),
    transcript: JSON.parse(await fromTextRef(stored.transcript, blobs)) as Json,
    calls: await loadCalls(stored.calls, bodies, blobs),
    ...(fetches && { fetches: await loadFetches(fetches, blobs) }),
    ...(artifacts && { files: await readArtifacts(artifacts, blobs) }),
  };
}

export interface AttemptedCase extends PositionedCase {
  /** In the order of their repeats. */
  attempts: StoredAttempt[];
}

/** A run's cases in their order, each with its attempts in one scope. Both are read a page at a time. */
export async function* attemptedCases(
  store: Store,
  scope: Scope,
  includes: (item: Case) => boolean,
  positions?: readonly number[],
): AsyncGenerator<AttemptedCase> {
  const ofCase = store.attempts.readerOf(scope);
  for await (const { position, item } of store.cases.inOrder(scope.run, positions)) {
    if (includes(item)) yield { position, item, attempts: await ofCase(position) };
  }
}

export async function readMeasurement(
  store: Store,
  scope: Scope,
  lastRepeat: (id: string) => number = () => Infinity,
  positions?: readonly number[],
): Promise<Measurement> {
  const tallies: CaseTally[] = [];
  const tallyCase = sharingTallier();
  for await (const { item, attempts } of attemptedCases(
    store,
    scope,
    ({ id }) => lastRepeat(id) > 0,
    positions,
  )) {
    const last = lastRepeat(item.id);
    const tally = tallyCase(
      item,
      attempts.filter(({ repeat }) => repeat <= last),
    );
    if (tally.attempts > 0) tallies.push(tally);
  }
  return tallies;
}

/** A climb's sealed results are withheld until it is complete. */
export function isWithheld({ spec, state }: StoredRun, { split }: Case): boolean {
  return split === "sealed" && spec.climb !== null && state.status !== "complete";
}

/** Each version, variant and measurement of a run that has attempts. */
export async function scopesInOrder(store: Store, run: StoredRun): Promise<Scope[]> {
  const variants = run.spec.variants.map((variant) => variant.name);
  return (await store.attempts.scopes(run.state.id)).sort(
    (a, b) =>
      Number(b.version === BASELINE) - Number(a.version === BASELINE) ||
      a.version.localeCompare(b.version, "en", { numeric: true }) ||
      variants.indexOf(a.variant) - variants.indexOf(b.variant) ||
      Number(b.measurement === MAIN) - Number(a.measurement === MAIN) ||
      a.measurement.localeCompare(b.measurement),
  );
}

export function exportAttempts(store: Store, run: StoredRun): AsyncGenerator<Attempt> {
  async function* storedAttempts(): AsyncGenerator<[Scope, Case, StoredAttempt]> {
    for (const scope of await scopesInOrder(store, run)) {
      for await (const { item, attempts } of attemptedCases(store, scope, (each) => !isWithheld(run, each))) {
        for (const stored of attempts) yield [scope, item, stored];
      }
    }
  }
  return readAhead(storedAttempts(), store.blobs.ofProject(run.owner.project), (attempt, blobs) =>
    loadAttempt(...attempt, blobs),
  );
}

/** JSON Lines files, by path, of the model calls and the fetches of a job that is not an attempt, if it made any. */
export async function callFile(
  path: string,
  log: CallLog | null,
  blobs: Blobs,
): Promise<Record<string, Hash>> {
  if (!log) return {};
  const calls = await loadCalls(log.calls, [log.bodies], blobs);
  const write = (rows: object[]): Promise<Hash> =>
    blobs.write(rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  const fetchesPath = path.replace(/calls\.jsonl$/, "fetches.jsonl");
  return {
    ...(calls.length > 0 && { [path]: await write(calls) }),
    ...(log.fetches && { [fetchesPath]: await write(await loadFetches([log.fetches], blobs)) }),
  };
}
