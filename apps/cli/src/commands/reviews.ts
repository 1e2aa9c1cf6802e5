import { reviewGate } from "@evalfarm/decision";
import { readGate } from "@evalfarm/formats";
import { type Gate, type ResultFormat, type Rules, gateSchema } from "@evalfarm/protocol";
import {
  type ReviewPlan,
  type ReviewSources,
  diffSources,
  recordedGate,
  resultSources,
  review,
} from "@evalfarm/run-folder";
import { toText } from "@evalfarm/ui";
import { UserError } from "@evalfarm/util";
import { withCleanup } from "../cleanup.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { type SideFlags, diffSides } from "../history/diff-sides.ts";
import { Output } from "../terminal/output.ts";
import { printSteps } from "../terminal/steps.ts";
import { type ReportFlags, finishReport } from "./print-report.ts";
import { type SourceFlags, sourcesOf } from "./review-sources.ts";

interface ReadingFlags extends ReportFlags, SourceFlags {
  format: ResultFormat;
  threshold: number;
  excludeCases?: string[];
}

interface DiffFlags extends ReadingFlags {
  rules: Rules["rules"];
  costMetric: Rules["cost_metric"];
  config?: string;
}

interface ClimbReviewFlags extends DiffFlags {
  objective?: Rules["objective"];
  maxCostRatio: number;
  maxQualityDrop: number;
  minEffect?: number;
  stallAfter: number;
  leakMinChars: number;
}

interface HealthFlags extends ReadingFlags {
  ordered?: boolean;
  minEffect?: number;
  saturation: number;
  requireHealthy?: boolean;
}

type Reading = Pick<ReviewPlan["options"], "format" | "threshold" | "exclude_cases">;

function readingOf({ format, threshold, excludeCases = [] }: ReadingFlags): Reading {
  return { format, threshold, exclude_cases: excludeCases };
}

async function gateOf({ config }: DiffFlags, recorded?: Gate): Promise<Gate> {
  return config === undefined ? (recorded ?? gateSchema.parse({})) : readGate(config);
}

async function runReview(
  plan: ReviewPlan & { inputs: ReviewSources },
  flags: ReportFlags,
): Promise<ExitCode> {
  const { isFavourable, document, report, steps } = await review(plan, flags.output);
  const output = new Output(flags);
  // A review's steps are printed as a live climb prints them, in place of their wide table.
  printSteps(steps, output);
  const printed = steps.length > 0 ? { ...report, tables: report.tables.slice(0, 1) } : report;
  output.result((screen) => toText(printed, screen));
  await finishReport(report, document, flags);
  return isFavourable ? EXIT.done : EXIT.notRecommended;
}

export async function climbReviewCommand(
  first: string,
  rest: readonly string[],
  flags: ClimbReviewFlags,
): Promise<ExitCode> {
  // A shell lists a staircase's 00-2.json before its 00-baseline.json.
  const baseline =
    rest.find((path) => path === first.replace(/(?<=(?:^|\/)00-)\d+(?=\.[^/]+$)/, "baseline")) ?? first;
  const steps = baseline === first ? rest : [first, ...rest.filter((path) => path !== baseline)];
  const { objective, guardrails } = await gateOf(
    flags,
    reviewGate(await recordedGate(steps.at(-1) ?? baseline), flags.rules),
  );
  const options = {
    rules: flags.rules,
    objective: flags.objective ?? objective,
    guardrails,
    cost_metric: flags.costMetric,
    max_cost_ratio: flags.maxCostRatio,
    max_quality_drop: flags.maxQualityDrop,
    min_effect: flags.minEffect,
    stall_after: flags.stallAfter,
    leak_min_chars: flags.leakMinChars,
    ...readingOf(flags),
  };
  const inputs = await sourcesOf(await resultSources([baseline, ...steps], false), flags);
  return runReview({ command: "hillclimb-review", options, inputs }, flags);
}

export function diffCommand(
  first: string,
  second: string | undefined,
  flags: DiffFlags & SideFlags,
): Promise<ExitCode> {
  return withCleanup(async (defer) => {
    const [baseline, current] = await diffSides([first, second], flags, new Output(flags), defer);
    return diffResults(baseline, current, flags);
  });
}

async function diffResults(baseline: string, current: string, flags: DiffFlags): Promise<ExitCode> {
  const { results, variants, gate: recorded } = await diffSources(baseline, current);
  // `strict` takes no guardrails, and those that a sweep recorded were not asked for.
  const gate = await gateOf(flags, flags.rules === "paired" ? recorded : undefined);
  const options = { rules: flags.rules, cost_metric: flags.costMetric, ...gate, ...readingOf(flags) };
  return runReview({ command: "diff", options, variants, inputs: await sourcesOf(results, flags) }, flags);
}

export async function healthCommand(results: readonly string[], flags: HealthFlags): Promise<ExitCode> {
  const { ordered = false, minEffect = null, saturation } = flags;
  const inputs = await sourcesOf(await resultSources(results, true), flags);
  if (ordered && inputs.results.length < 2) {
    throw new UserError(
      "--ordered compares each result with the next, so it needs two or more. Add one, or leave it out.",
    );
  }
  const options = { ordered, min_effect: minEffect, saturation, ...readingOf(flags) };
  const code = await runReview({ command: "eval-health", options, inputs }, flags);
  return flags.requireHealthy ? code : EXIT.done;
}
