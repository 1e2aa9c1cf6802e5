import { isDeepStrictEqual } from "node:util";
import { type ImportedAttempt, type ImportedResults, statusOf } from "@evalfarm/protocol";
import { UserError, groupBy } from "@evalfarm/util";
import { type TrimmedSample, sampleTrimmer } from "./trimmed-sample.ts";
import { type LogHeader, parseLog } from "./log.ts";
import { checksOf, declaredScorers, metricsOf, numericNames } from "./scores.ts";

export function importInspectLog(json: unknown, name: string, threshold: number): ImportedResults {
  const { header, samples } = parseLog(json, name);
  return importSamples(header, Array.from(samples, sampleTrimmer(header, name)), name, threshold);
}

export function importSamples(
  header: LogHeader,
  samples: readonly TrimmedSample[],
  name: string,
  threshold: number,
): ImportedResults {
  const { status: logStatus, error } = header;
  const incomplete =
    logStatus === "success" ? null : `the log's status is "${logStatus}"${error ? `: ${error}` : ""}`;
  if (samples.length === 0) {
    const fix = incomplete
      ? `Fix the eval and run it again (${incomplete}).`
      : "Run the eval with its samples logged.";
    throw new UserError(`${name} has no samples. ${fix}`);
  }

  const scorers = declaredScorers(header, samples);
  const numeric = numericNames(samples, scorers);
  const toAttempt = (sample: TrimmedSample, repeat: number): ImportedAttempt => {
    const checks = checksOf(sample, scorers, threshold);
    const status = statusOf(checks);
    const message =
      status === "error" ? (sample.error ?? "No scorer gave this sample a usable score.") : null;
    const { metrics } = metricsOf(sample, scorers, numeric);
    const { output, transcript, spend } = sample;
    const { duration_ms, usage, cost_usd, stop_reason, model } = spend;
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
  const byCase = [...groupBy(samples, ({ item }) => item.id).values()];
  const cases = byCase.map(([first]) => first.item);
  const attempts: ImportedAttempt[] = [];
  for (const ofCase of byCase) {
    for (const [sample, repeat] of withRepeats(ofCase, name)) attempts.push(toAttempt(sample, repeat));
  }
  return { format: "inspect", fromSuite: true, incomplete, cases, attempts };
}

/** A repeat is its epoch. A script that writes no epochs repeats a sample by logging it again. */
function withRepeats(ofCase: readonly TrimmedSample[], name: string): [TrimmedSample, number][] {
  let repeat = 0;
  const isSorted = ofCase.every(({ epoch }, index) => epoch <= (ofCase[index + 1]?.epoch ?? epoch));
  return (isSorted ? ofCase : ofCase.toSorted((a, b) => a.epoch - b.epoch)).map((sample, index, sorted) => {
    const previous = sorted[index - 1];
    if (previous?.epoch === sample.epoch && !isDeepStrictEqual(previous.item.input, sample.item.input)) {
      throw new UserError(
        `${name} has sample "${sample.item.id}" twice in epoch ${sample.epoch}, with different inputs. Give each sample its own id.`,
      );
    }
    repeat = Math.max(repeat + 1, sample.epoch);
    return [sample, repeat];
  });
}
