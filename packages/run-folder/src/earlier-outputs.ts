import { join } from "node:path";
import { type Attempt, type Case, type Variant, variantSchema } from "@evalfarm/protocol";
import { transcriptOf } from "@evalfarm/graders";
import { type Json, LIMITS, UserError, pluralize, formatBytes, listSome } from "@evalfarm/util";
import * as z from "zod";
import { answersOneOf } from "./same-question.ts";
import { readAttempts } from "./traces.ts";
import { readStored } from "./stored-json.ts";

const summarySchema = z.object({ options: z.object({ variants: z.array(variantSchema) }) });

export interface EarlierOutputs {
  /** The attempts as JSONL. Each one's `variant` names one of `variants`. */
  lines: string;
  variants: Variant[];
  repeats: number;
  cases: Case[];
  notices: string[];
}

/** Every attempt of a sweep. For a climb, one full measurement of each version, which is then treated as a variant. */
async function* attemptsToGrade(folder: string, isSweep: boolean): AsyncGenerator<Attempt> {
  const measurements = new Map<string, string>();
  for await (const { attempt } of readAttempts(folder)) {
    const { version, measurement, variant } = attempt;
    if (!measurements.has(version) && /^(?:main|after-)/.test(measurement)) {
      measurements.set(version, measurement);
    }
    if (measurements.get(version) === measurement) {
      // Graders need the conversation, and a regrade carries over no model calls.
      const calls = attempt.calls.filter(({ by }) => by === "app");
      const transcript =
        attempt.transcript ?? (calls.length > 0 ? (transcriptOf(null, calls) as Json) : null);
      yield { ...attempt, variant: isSweep ? variant : version, transcript, calls: [] };
    }
  }
}

/** The stored outputs to regrade: those whose case is in `cases` with the same id and input. */
export async function earlierOutputs(
  folder: string,
  cases: readonly Case[],
  { values }: Pick<Variant, "values">,
): Promise<EarlierOutputs> {
  const summary = await readStored(join(folder, "summary.json"), summarySchema);
  const answersCase = answersOneOf(cases);
  const [names, answered, stale] = [new Set<string>(), new Set<string>(), new Set<string>()];
  let [lines, repeats] = ["", 0];
  for await (const attempt of attemptsToGrade(folder, summary !== undefined)) {
    const isCurrent = answersCase(attempt);
    (isCurrent ? answered : stale).add(attempt.case_id);
    if (!isCurrent) continue;
    names.add(attempt.variant);
    repeats = Math.max(repeats, attempt.repeat);
    lines += `${JSON.stringify(attempt)}\n`;
    if (lines.length > LIMITS.resultFileBytes) {
      throw new UserError(
        `${folder} has over ${formatBytes(LIMITS.resultFileBytes)} of outputs, the maximum for one regrade. Choose some with --case.`,
      );
    }
  }
  if (answered.size === 0) {
    throw new UserError(
      `${folder} has no output for any case of this config, by id and input. Give a run of these cases.`,
    );
  }
  const unanswered = cases.filter(({ id }) => !answered.has(id) && !stale.has(id)).map(({ id }) => id);
  const leftOut = {
    "that --case leaves out, or that the config now lacks or gives another input or other files": [...stale],
    "with no stored output": unanswered,
  };
  return {
    lines,
    variants: [...names].map(
      (name) => summary?.options.variants.find((variant) => variant.name === name) ?? { name, values },
    ),
    repeats,
    cases: cases.filter(({ id }) => answered.has(id)),
    notices: Object.entries(leftOut).flatMap(([why, ids]) =>
      ids.length > 0 ? `Left out: ${pluralize(ids.length, "case")} ${why} (${listSome(ids, 5)}).` : [],
    ),
  };
}
