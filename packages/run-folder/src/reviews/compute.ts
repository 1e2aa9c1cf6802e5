import {
  type Annotations,
  type SavedResult,
  annotatedCases,
  diffVariants,
  healthOfResults,
  reviewResults,
  savedResult,
} from "@evalfarm/decision";
import { MANIFEST_FILE, SPLIT_FILE, parseResults } from "@evalfarm/formats";
import { type Case, type Step, decodeText, recommendsMerge, rulesSchema } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { type Report, diffReport, healthReport, reviewReport } from "@evalfarm/ui";
import type { ReviewOutcome } from "@evalfarm/ui/pages";
import { hillclimbJson } from "../documents.ts";
import type { InputFile, ReviewPlan } from "../params.ts";

/** What a command over saved results has to say. */
export interface ReviewResult {
  /** A merge is recommended, the gate passes, or there are no warnings. */
  isFavourable: boolean;
  document: object;
  /** Further JSON files, by path. */
  others: Record<string, object>;
  report: Report;
  steps: Step[];
  /** For the page. */
  outcome: ReviewOutcome;
  cases(this: void): Case[];
}

export type ReadInput = (input: InputFile) => Promise<Uint8Array>;

async function load(
  { options, inputs }: ReviewPlan,
  read: ReadInput,
): Promise<{ results: [SavedResult, ...SavedResult[]]; notes: Annotations; harness: Map<string, string> }> {
  const { split, manifest } = inputs;
  const notes = {
    split: split && SPLIT_FILE.parse(await read(split), split.name),
    manifest: manifest && MANIFEST_FILE.parse(await read(manifest), manifest.name),
    exclude: options.exclude_cases,
  };
  const loadResult = async (input: InputFile): Promise<SavedResult> =>
    savedResult(input.name, await parseResults(await read(input), { ...options, name: input.name }));
  // One at a time, so that only one file's text is ever in memory.
  const results: [SavedResult, ...SavedResult[]] = [await loadResult(inputs.results[0])];
  for (const input of inputs.results.slice(1)) results.push(await loadResult(input));
  const harness = new Map<string, string>();
  for (const input of inputs.harness) harness.set(input.name, decodeText(await read(input)));
  return { results, notes, harness };
}

/** Both the commands and `verify` come through here, the first with the user's files and the second with their copies. */
export async function computeReview(plan: ReviewPlan, read: ReadInput): Promise<ReviewResult> {
  const { results, notes, harness } = await load(plan, read);
  const { options } = plan;
  const cases = (): Case[] => annotatedCases(results, notes).cases;
  switch (plan.command) {
    case "hillclimb-review": {
      const review = await reviewResults(results, notes, harness, rulesSchema.parse(options));
      return {
        isFavourable: recommendsMerge(review.final),
        document: hillclimbJson(review, review.kept, options),
        others: { "tuning-failures.json": review.tuningFailures },
        report: reviewReport(review),
        steps: review.steps,
        outcome: { kind: "review", review },
        cases,
      };
    }
    case "diff": {
      const { compared = [""], one_sided = [] } = plan.variants ?? {};
      const variants = compared.map((name, index) => {
        const [baseline, current] = results.slice(2 * index);
        if (!baseline || !current) throw new UserError("A diff takes two results.");
        return { name, baseline, current };
      });
      const diff = diffVariants(variants, one_sided, notes, plan.options);
      const document = { schema_version: "evalfarm.diff.v1", ...diff, options };
      return {
        isFavourable: diff.gate_passed,
        document,
        others: {},
        report: diffReport(diff),
        steps: [],
        outcome: { kind: "diff", diff },
        cases,
      };
    }
    case "eval-health": {
      const prompts = harness.size > 0 ? [...harness.values()].join("\n") : null;
      const health = healthOfResults(results, notes, prompts, plan.options);
      const document = { schema_version: "evalfarm.health.v1", ...health, options };
      return {
        isFavourable: health.healthy,
        document,
        others: {},
        report: healthReport(health),
        steps: [],
        outcome: { kind: "health", health },
        cases,
      };
    }
  }
}
