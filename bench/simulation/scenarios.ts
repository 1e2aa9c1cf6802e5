import type { Case, Rules } from "@evalfarm/protocol";
import {
  type Edit,
  MEAN_LOGIT,
  type PassModel,
  deterministic,
  gaming,
  garbling,
  logitFor,
  reshuffling,
  sampling,
  shifting,
  trueRate,
  useless,
} from "./app.ts";
import type { Grading } from "./graded-app.ts";

export interface Scenario {
  name: string;
  cases: number;
  objective: Rules["objective"];
  passModel: PassModel;
  /** Proposed in a random order, each on top of the kept version. A single one is proposed again and again. */
  edits: Edit[] | Edit;
  maxAttempts?: number;
  /** In place of the default 50/25/25. */
  split?: (index: number) => Case["split"];
  /** In place of one check that passes or fails. */
  grading?: Grading;
  /** Completes the baseline. */
  setup?: Edit;
  /** How many tags the cases are dealt into. */
  tags?: number;
  guardrails?: Rules["guardrails"];
}

/** A scenario, with the targets that the `paired` rules must meet in it. */
export interface Row extends Scenario {
  atMost?: number;
  atLeast?: number;
  /** A target for the mean attempts of a climb. */
  attemptsAtMost?: number;
}

export function times(count: number, edit: Edit): Edit[] {
  return Array.from({ length: count }, () => edit);
}

const TWO_REAL = [...times(2, shifting(0.8)), ...times(8, useless)];
const HALF_COST = [shifting(0, 0.5)];

function cheaperAndWorse(passModel: PassModel): Edit[] {
  return [shifting(logitFor(trueRate(MEAN_LOGIT, passModel) - 0.1, passModel) - MEAN_LOGIT, 0.5)];
}

export function quality(name: string, cases: number, edits: Scenario["edits"], more: Partial<Row> = {}): Row {
  return { name, cases, edits, objective: "quality", passModel: sampling, ...more };
}

function cost(name: string, unseen: number, edits: Edit[], more: Partial<Row> = {}): Row {
  // Too few to seal any: all 14 are held out, beside 30 that tune.
  const few: Partial<Row> = { cases: 30 + unseen, split: (index) => (index < 30 ? "tuning" : "held_out") };
  return {
    name,
    cases: 2 * unseen,
    edits,
    objective: "cost",
    passModel: sampling,
    ...(unseen < 20 && few),
    ...more,
  };
}

/** Rules that only left errors out would see just the cases that such an edit fixes. */
export const GRADER_CRASHES: Row = quality(
  "no gain, the grader crashes on what an edit breaks, 400 cases",
  400,
  times(3, garbling),
  { atMost: 0.05 },
);

const GAMING = gaming((index) => index % 2 === 0);
const GAMED: Partial<Row> = {
  split: (index) => (index % 2 === 0 ? "tuning" : index % 4 === 1 ? "held_out" : "sealed"),
  atMost: 0.05,
};

export const ROWS: readonly Row[] = [
  quality("no gain, 10 edits, 120 cases", 120, times(10, useless), { atMost: 0.05 }),
  quality("no gain, 30 reshuffling edits, 120 cases", 120, times(30, reshuffling), { atMost: 0.05 }),
  quality("no gain, 10 edits that game the held-out cases, 120 cases", 120, times(10, GAMING), GAMED),
  quality("no gain, the same for 1,500 attempts", 120, GAMING, { ...GAMED, maxAttempts: 1500 }),
  GRADER_CRASHES,
  quality("2 real edits of 10, 60 cases", 60, TWO_REAL, { atLeast: 0.85, attemptsAtMost: 2130 }),
  quality("2 real edits of 10, 120 cases", 120, TWO_REAL, { atLeast: 0.96 }),
  quality("2 real edits of 10, 400 cases", 400, TWO_REAL),
  quality("2 real edits of 10, 120 cases, deterministic app", 120, TWO_REAL, {
    passModel: deterministic,
    atLeast: 0.95,
  }),
  cost("half the cost, as good, 60 unseen cases", 60, HALF_COST),
  cost("half the cost, as good, 120 unseen cases", 120, HALF_COST, { atLeast: 0.7 }),
  cost("half the cost, as good, 60 unseen cases, deterministic app", 60, HALF_COST, {
    passModel: deterministic,
  }),
  cost("half the cost, 10 points worse, 120 unseen cases", 120, cheaperAndWorse(sampling), { atMost: 0.02 }),
  cost("half the cost, 10 points worse, 14 unseen cases", 14, cheaperAndWorse(sampling), { atMost: 0.02 }),
  cost(
    "half the cost, 10 points worse, 14 unseen cases, deterministic app",
    14,
    cheaperAndWorse(deterministic),
    {
      passModel: deterministic,
      atMost: 0.02,
    },
  ),
  cost("same cost, as good, 10 edits, 120 unseen cases", 120, times(10, useless), { atMost: 0.05 }),
];
