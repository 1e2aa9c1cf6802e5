import { isDeepStrictEqual } from "node:util";
import { type ImportedAttempt, type ImportedResults, statusOf } from "@evalfarm/protocol";
import { UserError, mapLazily } from "@evalfarm/util";
import { type TrimmedSample, sampleTrimmer } from "./trimmed-sample.ts";
import { type LogHeader, parseLog } from "./log.ts";
import { checksOf, declaredScorers, metricsOf, numericNames } from "./scores.ts";

const MAX_SHARED_GRADES = 100;

export function importInspectLog(
  json: unknown,
  name: string,
  threshold: number,
  entries?: Iterable<unknown>,
): ImportedResults {
  const { header, samples } = parseLog(json, name, entries);
  return importSamples(header, mapLazily(samples, sampleTrimmer(header, name)), name, threshold);
}

export function importSamples(
  header: LogHeader,
  trimmed: Iterable<TrimmedSample>,
  name: string,
  threshold: number,
): ImportedResults {
  const { byCase, scored } = groupSamples(trimmed);
  const { status: logStatus, error } = header;
  const incomplete =
    logStatus === "success" ? null : `the log's status is "${logStatus}"${error ? `: ${error}` : ""}`;
  if (byCase.length === 0) {
    const fix = incomplete
      ? `Fix the eval and run it again (${incomplete}).`
      : "Run the eval with its samples logged.";
    throw new UserError(`${name} has no samples. ${fix}`);
  }

  const scorers = declaredScorers(header, scored);
  const numeric = numericNames(scored, scorers);
  const gradeOf = (sample: TrimmedSample): Pick<ImportedAttempt, "status" | "checks" | "metrics"> => {
    const checks = checksOf(sample, scorers, threshold);
    return { status: statusOf(checks), checks, metrics: metricsOf(sample, scorers, numeric).metrics };
  };
  const grades = new Map(
    scored.slice(0, MAX_SHARED_GRADES).map((sample) => [sample.score ?? sample.scores, gradeOf(sample)]),
  );
  const toAttempt = (sample: TrimmedSample, repeat: number): ImportedAttempt => {
    const { status, checks, metrics } = grades.get(sample.score ?? sample.scores) ?? gradeOf(sample);
    const message =
      status === "error" ? (sample.error ?? "No scorer gave this sample a usable score.") : null;
    const { output, transcript, duration_ms, usage, cost_usd, stop_reason, model } = sample;
    // Every field is listed, since a spread takes several times as long.
    return {
      case_id: sample.item.id,
      repeat,
      status,
      checks,
      metrics,
      message,
      output,
      transcript,
      duration_ms,
      usage,
      cost_usd,
      stop_reason,
      model,
    };
  };
  const attempts: ImportedAttempt[] = [];
  for (const ofCase of byCase) {
    // A repeat is its epoch. A script that writes no epochs repeats a sample by logging it again.
    let repeat = 0;
    for (const sample of inEpochOrder(ofCase, name)) {
      repeat = Math.max(repeat + 1, sample.epoch);
      attempts.push(toAttempt(sample, repeat));
    }
  }
  return {
    format: "inspect",
    fromSuite: true,
    incomplete,
    cases: byCase.map(([first]) => first.item),
    attempts,
  };
}

type OfCase = [TrimmedSample, ...TrimmedSample[]];

/** `scored` has the samples in the log's order, less most of those that share their scores with an earlier one. */
function groupSamples(samples: Iterable<TrimmedSample>): { byCase: OfCase[]; scored: TrimmedSample[] } {
  const [byCase, scored]: [OfCase[], TrimmedSample[]] = [[], []];
  const [positions, known] = [new Map<string, number>(), new Set<unknown>()];
  let position = -1;
  for (const sample of samples) {
    const { id, input } = sample.item;
    if (!known.has(sample.score ?? sample.scores)) scored.push(sample);
    if (known.size < MAX_SHARED_GRADES) known.add(sample.score ?? sample.scores);
    if (byCase[position]?.[0].item.id !== id) position = positions.get(id) ?? byCase.length;
    const ofCase = byCase[position];
    if (!ofCase) positions.set(id, byCase.push([sample]) - 1);
    else {
      // Only a later sample's id and input are read, so its own copy can go at once.
      if (ofCase[0].item.input === input) sample.item = ofCase[0].item;
      // A first `push` would make room for seventeen.
      if (ofCase.length === 1) byCase[position] = [ofCase[0], sample];
      else ofCase.push(sample);
    }
  }
  return { byCase, scored };
}

function inEpochOrder(ofCase: readonly TrimmedSample[], name: string): readonly TrimmedSample[] {
  if (ofCase.every(({ epoch }, index) => epoch < (ofCase[index + 1]?.epoch ?? Infinity))) return ofCase;
  const sorted = ofCase.toSorted((a, b) => a.epoch - b.epoch);
  for (const [index, { epoch, item }] of sorted.entries()) {
    const previous = sorted[index - 1];
    if (previous?.epoch === epoch && !isDeepStrictEqual(previous.item.input, item.input)) {
      throw new UserError(
        `${name} has sample "${item.id}" twice in epoch ${epoch}, with different inputs. Give each sample its own id.`,
      );
    }
  }
  return sorted;
}
