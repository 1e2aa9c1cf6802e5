import {
  type SavedResult,
  annotatedCases,
  diffVariants,
  healthOfResults,
  reviewResults,
  savedResult,
} from "@evalfarm/decision";
import { MANIFEST_FILE, SPLIT_FILE, parseResults } from "@evalfarm/formats";
import {
  type Case,
  type ImportedResults,
  type Step,
  decodeText,
  recommendsMerge,
  rulesSchema,
} from "@evalfarm/protocol";
import { LIMITS, UserError } from "@evalfarm/util";
import { type Report, diffReport, healthReport, reviewReport } from "@evalfarm/ui";
import { type Page, climbReviewPage, diffPage, healthPage } from "@evalfarm/ui/pages";
import { hillclimbJson } from "../documents.ts";
import type { InputFile, ReviewPlan } from "../params.ts";

/** Results are kept whole, so that the page need not parse them again, while they are no more than one file may be. */
const KEPT_BYTES = LIMITS.resultFileBytes;

/** The result of `diff`, `eval-health` or `hillclimb-review`. */
export interface ReviewResult {
  /** Whether a merge is recommended, the gate passes, or there are no warnings. */
  isFavourable: boolean;
  document: object;
  /** Further JSON files, by path. */
  others?: Record<string, object>;
  report: Report;
  steps: Step[];
  page(this: void, columns: readonly string[]): Page;
  cases(this: void): readonly Case[];
  /** The first results, with their transcripts. */
  parsed: ReadonlyMap<InputFile, ImportedResults>;
}

/** Shared by the commands, which read the user's files, and by `verify`, which reads their copies. */
export async function computeReview(
  plan: ReviewPlan,
  read: (input: InputFile) => Promise<Uint8Array>,
): Promise<ReviewResult> {
  const { options, inputs } = plan;
  const { split, manifest } = inputs;
  const notes = {
    split: split && SPLIT_FILE.parse(await read(split), split.name),
    manifest: manifest && MANIFEST_FILE.parse(await read(manifest), manifest.name),
    exclude: options.exclude_cases,
  };
  const parsed = new Map<InputFile, ImportedResults>();
  let room = KEPT_BYTES;
  const loadResult = async (input: InputFile): Promise<SavedResult> => {
    const content = await read(input);
    const result = await parseResults(content, { ...options, name: input.name });
    if ((room -= content.length) >= 0) parsed.set(input, result);
    return savedResult(input.name, result);
  };
  // One at a time, so that only one file's text is ever in memory.
  const results: [SavedResult, ...SavedResult[]] = [await loadResult(inputs.results[0])];
  for (const input of inputs.results.slice(1)) results.push(await loadResult(input));
  const harness = new Map<string, string>();
  for (const input of inputs.harness) harness.set(input.name, decodeText(await read(input)));

  const common = { steps: [], parsed, cases: (): readonly Case[] => annotatedCases(results, notes).cases };
  switch (plan.command) {
    case "hillclimb-review": {
      const review = await reviewResults(results, notes, harness, rulesSchema.parse(options));
      return {
        ...common,
        isFavourable: recommendsMerge(review.final),
        document: hillclimbJson(review, review.kept, options),
        others: { "tuning-failures.json": review.tuningFailures },
        report: reviewReport(review),
        steps: review.steps,
        page: (columns) => ({
          ...climbReviewPage(review, columns),
          counting: { fromSuite: results[0].fromSuite },
        }),
      };
    }
    case "diff": {
      const { compared = [""], one_sided = [] } = plan.variants ?? {};
      const variants = compared.map((name, index) => {
        const [baseline, current] = results.slice(2 * index);
        if (!baseline || !current) throw new UserError("A diff takes two results.");
        return { name, baseline, current };
      });
      const { diff, moved } = diffVariants(variants, one_sided, notes, plan.options);
      const document = { schema_version: "evalfarm.diff.v1", ...diff, options };
      const page = (columns: readonly string[]): Page => diffPage(diff, columns, moved());
      return { ...common, isFavourable: diff.gate_passed, document, report: diffReport(diff), page };
    }
    case "eval-health": {
      const prompts = harness.size > 0 ? [...harness.values()].join("\n") : null;
      const health = healthOfResults(results, notes, prompts, plan.options);
      const document = { schema_version: "evalfarm.health.v1", ...health, options };
      const page = healthPage.bind(null, health);
      return { ...common, isFavourable: health.healthy, document, report: healthReport(health), page };
    }
  }
}
