import { type Edit, deterministic, drawApp, reshuffling, sampling, shifting, useless } from "./app.ts";
import { drawBaseline } from "./climb.ts";
import {
  METRIC,
  TAGS,
  crashingAbove,
  crashingOnWorstCases,
  reshufflingChecks,
  settingCheck,
  shiftingTags,
  together,
  withChecks,
  withMetric,
  withScore,
} from "./graded-app.ts";
import { Random } from "./random.ts";
import { type Row, quality, times } from "./scenarios.ts";

const CASES = 120;

/** The same climbs with no tags, and with every check free to fall. */
export function unguarded(row: Row): Row {
  const checks = ["exact", ...Object.keys(drawBaseline(row, new Random()).checks ?? {})];
  return { ...row, tags: undefined, guardrails: checks.map((check) => ({ check, max_drop: 1 })) };
}

function score(name: string, edits: Edit[], more: Partial<Row>): Row {
  return quality(`a score, ${name}`, CASES, edits, { grading: withScore, ...more });
}

function metric(name: string, edits: Edit[], more: Partial<Row>): Row {
  const objective = { metric: METRIC, direction: "min" } as const;
  return quality(`a lognormal metric, ${name}`, CASES, edits, {
    objective,
    grading: withMetric(1, 0.5),
    ...more,
  });
}

const FALSE_MERGES = { atMost: 0.05 };
const CRASHING = times(3, together(reshuffling, crashingOnWorstCases));
const ONE_REAL = [shifting(0.8), useless];

/** Climbs on a numeric score, or on a metric. */
export const OBJECTIVE_ROWS: readonly Row[] = [
  score("10 reshuffling edits", times(10, reshuffling), FALSE_MERGES),
  score("edits that crash on the worst cases", CRASHING, FALSE_MERGES),
  score("1 real edit of 2", ONE_REAL, { atLeast: 0.9 }),
  metric("10 reshuffling edits", times(10, reshuffling), FALSE_MERGES),
  metric("edits that crash on the worst cases", CRASHING, FALSE_MERGES),
  metric("edits that crash on the worst attempts", [8, 6, 4].map(crashingAbove), {
    grading: withMetric(0.3, 1),
    ...FALSE_MERGES,
  }),
  metric("1 real edit of 2", ONE_REAL, { atLeast: 0.9 }),
  metric("1 real edit of 2, and 2% of all attempts crash", ONE_REAL, {
    grading: withMetric(1, 0.5, 0.02),
    atLeast: 0.8,
  }),
];

/** A scenario that is climbed with guardrails and without. */
export interface GuardedRow extends Row {
  /** The share of climbs whose merge the guardrails may prevent. */
  maxCost?: number;
}

function guarded(name: string, setup: Edit, edits: Edit[], more: Partial<GuardedRow>): GuardedRow {
  return { ...quality(name, CASES, edits, { setup, grading: withChecks(sampling) }), ...more };
}

const privacy = (chance: number): Edit => settingCheck("privacy", () => chance);
const others = (chance: number): Edit =>
  together(...["cites", "polite"].map((name) => settingCheck(name, () => chance)));
const PRIVATE = together(privacy(1), others(0.5));
const gainWith = (harm: Edit): Edit[] => [together(shifting(1.5), others(0.8), harm)];
const STATED = { guardrails: [{ check: "privacy", max_drop: 0 }], atMost: 0.05 };

const tenChecks: Edit = (app, random) => {
  const checks = Array.from(
    { length: 10 },
    (_, at) => [`check ${at}`, drawApp(CASES, random).logits] as const,
  );
  return { ...app, checks: Object.fromEntries(checks) };
};
/** Half the tags gain. The other tags and the ten checks change only by chance, which makes false alarms likeliest. */
const HARMLESS = times(
  2,
  together(
    shiftingTags((tag) => (tag % 2) * 1.6),
    reshufflingChecks,
  ),
);

export const GUARDED_ROWS: readonly GuardedRow[] = [
  guarded("a check falls from 100% to 0% while three rise", PRIVATE, gainWith(privacy(0)), { atMost: 0.05 }),
  guarded("a check falls from 100% to 80%", PRIVATE, gainWith(privacy(0.8)), { atMost: 0.05 }),
  guarded(
    "a tag with 10% of the cases collapses",
    PRIVATE,
    gainWith(shiftingTags((tag) => (tag ? 1.5 : -20))),
    {
      tags: TAGS,
      atMost: 0.05,
    },
  ),
  guarded("10 harmless checks and 10 tags", tenChecks, HARMLESS, { tags: TAGS, maxCost: 0.05 }),
  guarded("10 harmless checks and 10 tags, 60 cases", tenChecks, HARMLESS, {
    cases: 60,
    tags: TAGS,
    maxCost: 0.05,
  }),
  guarded("10 harmless checks and 10 tags, deterministic app", tenChecks, HARMLESS, {
    grading: withChecks(deterministic),
    tags: TAGS,
    maxCost: 0.05,
  }),
  guarded("max_drop = 0 on a check that always passes", privacy(1), [shifting(0.8)], {
    guardrails: STATED.guardrails,
    maxCost: 0,
  }),
  guarded("max_drop = 0, and 10% of the attempts leak", PRIVATE, gainWith(privacy(0.9)), STATED),
  guarded(
    "max_drop = 0, and 10% of the cases leak",
    PRIVATE,
    gainWith(settingCheck("privacy", (random) => Number(random.uniform() >= 0.1))),
    STATED,
  ),
];
