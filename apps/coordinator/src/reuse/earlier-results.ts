import {
  type Blobs,
  type Hash,
  type Job,
  type JobResult,
  RUNAWAY_CALLS,
  type RunSpec,
  type RunState,
  SANDBOX_SETUP,
  type StatedLimits,
  runKindOf,
} from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { hashOf, readEdits } from "@evalfarm/workspace";

// What an earlier run can give to a later one.

/** Completes "Cannot reuse it: …". Null if it can be a source. */
export function whyNoSource({ spec, state }: { spec: RunSpec; state: RunState }): string | null {
  const { name } = runKindOf(spec);
  if (name !== "sweep") return `only a sweep's results can be reused, and it was started by ${name}`;
  if (!state.images) return "it has not run anything";
  return state.setup ? null : TOO_OLD;
}

export const TOO_OLD =
  "an earlier release ran it, and did not record all that its results depend on. `regrade` can still grade its outputs";

/** False for a result that makes its attempt an `error`, though its job did not fail. */
export function isAssessed(result: JobResult): boolean {
  if (result.kind === "task") {
    return result.failure !== null || (result.verdict?.kind ?? "unverified") !== "unverified";
  }
  return result.kind !== "grade" || Object.values(result.checks).every(({ pass }) => pass !== null);
}

export function costOf(result: JobResult): number {
  const logs = ["log" in result ? result.log : null, result.kind === "task" ? result.verifier_log : null];
  return sum(
    logs.flatMap((log) => log?.calls ?? []),
    ({ cost_usd }) => cost_usd ?? 0,
  );
}

/** Whether the default limit, which is no part of a work key, neither stopped the result nor would stop it now. */
export function fitsLimits(job: Job, result: JobResult): boolean {
  if (!("limits" in job) || !("failure" in result)) return true;
  const { runaway_usd = Infinity, ...stated } = job.limits ?? {};
  if (result.failure?.status === "over_limit") return Object.keys(stated).length > 0;
  return (result.log?.calls.length ?? 0) < RUNAWAY_CALLS || costOf(result) <= runaway_usd;
}

/** What a finished attempt's app used of each limit. Undefined for any other result. */
export function usedOfLimits(result: JobResult): Required<StatedLimits> | undefined {
  if (!("spend" in result) || result.failure?.status === "over_limit") return undefined;
  const calls = result.log?.calls.filter(({ by, error, usage }) => by === "app" && (usage ?? !error)) ?? [];
  return {
    calls: calls.length,
    cost_usd: Number(sum(calls, ({ cost_usd }) => cost_usd ?? 0).toFixed(10)),
    tokens: sum(calls, ({ usage }) => usage?.["total_tokens"] ?? 0),
  };
}

/** The blobs that a result needs. A quote inside a text is escaped, so only real fields match. */
export async function blobsOfResult(json: string, blobs: Blobs): Promise<Hash[]> {
  const hashes: Hash[] = [];
  for (const [, field, hash = ""] of json.matchAll(/"(blob|artifacts|file)":"([\da-f]{64})"/g)) {
    hashes.push(hash);
    const edits = field === "artifacts" ? await readEdits(hash, blobs) : [];
    for (const edit of edits) if (edit.kind === "file") hashes.push(edit.hash);
  }
  return hashes;
}

/** Only explains to the user why little is reused. Work keys decide what is. */
export function mainSettingsOf({ spec, state }: { spec: RunSpec; state: RunState }): Record<string, Hash> {
  const { workspace, evaluation, seed, timeout_seconds, limits = null, sandbox } = spec;
  const image = state.images?.app ?? null;
  const settings = {
    "the workspace": workspace,
    "the app": "command" in evaluation ? evaluation.command : null,
    "the image": image?.kind === "named" ? image.id : image,
    "[sandbox]": sandbox,
    "[user]": ("user" in evaluation && evaluation.user) || null,
    "[limits]": limits,
    seed,
    timeout_seconds,
  };
  return Object.fromEntries([
    ...Object.entries(settings).map(([name, value]): [string, Hash] => [name, hashOf(JSON.stringify(value))]),
    ...Object.entries(state.setup ?? {}).map(([name, hash]): [string, Hash] => [
      name === SANDBOX_SETUP ? `the ${name}` : `the upstream ${name}`,
      hash,
    ]),
  ]);
}
