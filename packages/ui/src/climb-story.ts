// A climb as a whole, in the same words for the page, the Markdown and the terminal.
import {
  BASELINE,
  type ClimbReport,
  type CostChange,
  type FinalVerdict,
  type FrontierPoint,
  lastKept,
  recommendsMerge,
  stopReasonSchema,
} from "@evalfarm/protocol";
import { frontierOf, variantsByVersion } from "@evalfarm/decision/frontier";
import { splitNames } from "@evalfarm/decision/figures";
import { formatCount, pValue, percent, pluralize } from "@evalfarm/util";
import { formatCost } from "./changes.ts";
import { MAX_UNFOLDED, attemptsOf, byOutcome, nameOfVersion } from "./climb-steps.ts";
import { type Table, nonEmpty, tableOf } from "./report.ts";

export interface Frontier {
  metric: CostChange["metric"];
  /** Cheapest first. */
  points: (FrontierPoint & { remarks: string[] })[];
}

/** Null unless the climb tried other variants. A copy of a folder may lack the name of the baseline's. */
function variantsOf(climb: ClimbReport): { baseline: string; kept: string } | null {
  if (!climb.steps.some(({ variant }) => variant !== undefined)) return null;
  const baseline = climb.kept[0].variant ?? "(the baseline's)";
  return { baseline, kept: variantsByVersion(climb.steps, baseline).get(lastKept(climb).name) ?? baseline };
}

/** How far the search has got, and why it stopped. */
export function describeSearch(climb: ClimbReport): string {
  const { steps, kept, attempts, stopped } = climb;
  const variant = variantsOf(climb)?.kept;
  const tried = `${pluralize(steps.length, "candidate")} tried and ${formatCount(kept.length - 1)} kept`;
  const spent = attempts ? `, in ${pluralize(attempts, "attempt")}` : "";
  const { name } = lastKept(climb);
  const end = `The kept version is ${name === BASELINE ? "the " : ""}${nameOfVersion(name)}`;
  const sentences = [`${tried}${spent}.`, `${end}${variant ? `, on the variant ${variant}` : ""}.`];
  if (stopped) {
    const descriptions = stopReasonSchema.meta()?.enumDescriptions as string[];
    const why = descriptions[stopReasonSchema.options.indexOf(stopped)] ?? "";
    sentences.push(
      `It stopped with ${stopped}: ${why.charAt(0).toLowerCase()}${why.slice(1).replaceAll("`", "")}`,
    );
  }
  return sentences.join(" ");
}

/** What the user must do by hand, if a merge is recommended on another variant. */
export function describeSwitch(climb: ClimbReport): string[] {
  const variants = variantsOf(climb);
  if (!variants || variants.kept === variants.baseline || !recommendsMerge(climb.final)) return [];
  return [
    `You have to switch from the variant ${variants.baseline} to ${variants.kept} yourself. The verdict holds only there, and a climb never changes which variant your app uses.`,
  ];
}

export function describeLooks({ looks = [] }: FinalVerdict): string[] {
  const each = looks.map(
    ({ splits, repeats, level, p_rise }) =>
      `${pValue(p_rise)} after ${pluralize(repeats, "repeat")} of the ${splitNames(splits)} cases (${Number(level.toPrecision(2))} needed)`,
  );
  return each.length > 0
    ? [`The final test took ${pluralize(each.length, "look")}: ${each.join("; ")}.`]
    : [];
}

/** Null unless the climb compared the costs of variants. */
export function climbFrontier(climb: ClimbReport): Frontier | null {
  const metric = climb.steps.find(({ cost }) => cost)?.cost?.metric;
  const points = frontierOf(climb.steps, climb.noise, variantsOf(climb)?.baseline ?? "").map((point) => ({
    ...point,
    remarks: [
      ...(point.version === lastKept(climb).name ? ["kept"] : []),
      ...(point.on_frontier ? ["on the frontier"] : []),
    ],
  }));
  return metric && points.length > 0 ? { metric, points } : null;
}

export function frontierTables(climb: ClimbReport): Table[] {
  const { metric = "cost", points = [] } = climbFrontier(climb) ?? {};
  const listed = points.filter(
    ({ version, remarks }) => points.length <= MAX_UNFOLDED || version === BASELINE || remarks.length > 0,
  );
  const table = tableOf("Frontier", listed, {
    variant: ({ variant }) => variant,
    version: ({ version }) => nameOfVersion(version),
    score: ({ score }) => percent(score),
    [`${metric} per attempt`]: ({ cost }) => formatCost(metric, cost),
    note: ({ remarks }) => remarks.join(", "),
  });
  const unlisted = listed.length < points.length ? " Other versions off the frontier are not listed." : "";
  return nonEmpty({
    ...table,
    footer: `Scores are the search's, on the tuning and held-out cases together.${unlisted}`,
  });
}

/** Accounts for every attempt. Climbs of version 0.1.0 did not count them by step. */
export function outcomeTables({ steps, attempts = 0 }: ClimbReport): Table[] {
  const own = attemptsOf(steps);
  if (own === 0) return [];
  const rows = [
    ...byOutcome(steps).map(([outcome, group]) => ({
      outcome,
      count: formatCount(group.length),
      taken: attemptsOf(group),
    })),
    ...(attempts > own
      ? [{ outcome: "baseline, remeasuring, final test", count: "", taken: attempts - own }]
      : []),
  ];
  return [
    tableOf("Where the attempts went", rows, {
      outcome: ({ outcome }) => outcome,
      candidates: ({ count }) => count,
      attempts: ({ taken }) => formatCount(taken),
    }),
  ];
}
