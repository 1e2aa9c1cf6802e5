import { inSplit, redact, tuningFailuresJson } from "@evalfarm/decision";
import { BRIEF_PATHS, type FileEntry, type Hash, type Tree } from "@evalfarm/protocol";
import { type Json, MIB, asJsonFile } from "@evalfarm/util";
import { writeFileEntry, writeTree } from "@evalfarm/workspace";
import { visibleCaseFiles } from "./case-files.ts";
import type { Climb } from "./climb-state.ts";
import { contrastsTo } from "./contrast.ts";
import { allowedFiles, historyOf } from "./handover.ts";
import type { ShownCase, TuningEvidence } from "./tuning-evidence.ts";

/** Limits on the cases' files in one brief. The first failures get theirs first. */
const CASE_FILES = { bytes: 32 * MIB, count: 2000, cases: 100 };

export interface BriefRequest {
  iteration: number;
  /** The kept version, as the proposer sees it. */
  view: Tree;
  evidence: TuningEvidence;
  /** Some of `evidence.failures`, most important first. By default all, and the proposer chooses among them. */
  failures?: readonly ShownCase[];
  /** Where the run folder gets its copy. */
  folder: string;
}

/** The steps of an earlier climb, redacted again since cases that were tuning cases then may be unseen now. */
function earlierSteps({ inherited, filter }: Climb): Json[] {
  return inherited.history.map((step) => redact({ ...step, earlier_climb: true }, filter.detectors));
}

function usageOf({ decider }: Climb): Json {
  const mean = ({ sum, reported }: { sum: number; reported: number }): number | null =>
    reported === 0 ? null : sum / reported;
  const cases = inSplit(decider.parent.tallies, "tuning").map(({ id, spend }) => ({
    case_id: id,
    mean_tokens: mean(spend.tokens),
    mean_cost_usd: mean(spend.cost),
    mean_duration_ms: mean(spend.duration),
  }));
  return { cases };
}

/** Lists each failure's files in its entry, by their paths in the brief. */
async function withCaseFiles(
  climb: Climb,
  failures: readonly ShownCase[],
): Promise<{ entries: Json[]; files: FileEntry[] }> {
  const entries: Json[] = [];
  const files: FileEntry[] = [];
  let [bytesLeft, casesLeft] = [CASE_FILES.bytes, CASE_FILES.cases];
  for (const [index, { item, entry }] of failures.entries()) {
    const listed: Json[] = [];
    const own = item.files !== undefined && casesLeft-- > 0 ? await visibleCaseFiles(climb, item.files) : [];
    for (const { media_type, ...file } of own) {
      if (file.size > bytesLeft || files.length === CASE_FILES.count) continue;
      bytesLeft -= file.size;
      const path = `cases/${index + 1}/${file.path}`;
      files.push({ ...file, path });
      listed.push({ path, ...(media_type && { media_type }) });
    }
    entries.push(listed.length > 0 ? { ...entry, files: listed } : entry);
  }
  return { entries, files };
}

/** Writes the proposer's input files, and returns their tree. The run folder gets a copy of the JSON files. */
export async function writeBrief(climb: Climb, request: BriefRequest): Promise<Hash> {
  const { run, spec, report, decider } = climb;
  const { iteration, view, folder, evidence, failures = evidence.failures } = request;
  const cases = await withCaseFiles(climb, failures);
  const documents: Record<string, unknown> = {
    [BRIEF_PATHS.failures]: {
      ...tuningFailuresJson(iteration, cases.entries),
      ranked: request.failures !== undefined,
      failing_cases: evidence.failures.length,
      passing: contrastsTo(failures, evidence.passes).map(({ entry }) => entry),
    },
    [BRIEF_PATHS.allowed]: { allow: spec.allow, files: allowedFiles(view, spec).map((file) => file.path) },
    [BRIEF_PATHS.history]: {
      // A cheaper variant lacks only quality.
      objective: decider.parent === decider.kept ? spec.objective : "quality",
      guardrails: spec.guardrails,
      stalled: Boolean(report.steps.at(-1)?.stall),
      paste_min_chars: spec.paste_check ? spec.leak_min_chars : null,
      steps: [...earlierSteps(climb), ...(await historyOf(climb))],
    },
    [BRIEF_PATHS.usage]: usageOf(climb),
  };
  const files = await Promise.all(
    Object.entries(documents).map(([path, value]) => writeFileEntry(path, asJsonFile(value), run.blobs)),
  );
  run.publish(Object.fromEntries(files.map((file) => [`${folder}/${file.path}`, file.hash])));
  return writeTree([...files, ...cases.files, evidence.traces], run.blobs);
}
