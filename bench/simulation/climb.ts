import { ClimbDecider, TooManyErrors, chooseAims, inSplit, seedFrom } from "@evalfarm/decision";
import {
  BASELINE,
  type Case,
  MAX_ITERATIONS,
  RULES_VERSION,
  type Rules,
  type Step,
  recommendsMerge,
  rulesSchema,
  versionOf,
} from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { type App, type Edit, drawApp, gainsNothing, useless } from "./app.ts";
import { CachedCase } from "./cached-case.ts";
import { SimulatedSource } from "./simulated-source.ts";
import { Random } from "./random.ts";
import type { Scenario } from "./scenarios.ts";

const REPEATS = 3;
const DEAL = ["tuning", "held_out", "sealed", "tuning"] as const;

export interface Ending {
  merged: boolean;
  baseline: App;
  kept: App;
  /** The gain in the verdict. Null without a final test. */
  reported: number | null;
  attempts: number;
  proposals: number;
  /** The attempts of each edit that gains nothing. */
  uselessAttempts: number[];
}

export interface Figures {
  /** The share of climbs that end in a merge. */
  mergeRate: number;
  /** The mean of a climb, and of an edit that gains nothing. */
  attempts: number;
  uselessAttempts: number;
  endings: Ending[];
}

/** Applies the default split's proportions exactly, so that no figure depends on how one seed happens to divide the cases. */
export function casesOf({ cases, split, tags }: Scenario): Case[] {
  const ids = Array.from({ length: cases }, (_, index) => String(index));
  const shuffled = ids.toSorted((a, b) => seedFrom(0, a) - seedFrom(0, b));
  return ids.map((id, index) => ({
    id,
    input: index,
    split: split ? split(index) : DEAL[shuffled.indexOf(id) % DEAL.length],
    fields: tags ? { tags: [`tag ${index % tags}`] } : ({} as Case["fields"]),
  }));
}

export function drawBaseline(scenario: Scenario, random: Random): App {
  return (scenario.setup ?? useless)(drawApp(scenario.cases, random), random, { failures: [] });
}

function inRandomOrder(edits: readonly Edit[], random: Random): Edit[] {
  const ranked = edits.map((edit) => ({ edit, rank: random.uniform() }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ edit }) => edit);
}

/** Too many errors end a climb without a verdict, and so without a merge. */
function noVerdict(error: unknown): null {
  if (error instanceof TooManyErrors) return null;
  throw error;
}

async function climbOnce(
  scenario: Scenario,
  cases: readonly CachedCase<Case>[],
  rules: Rules,
  random: Random,
  rulesVersion: number,
): Promise<Ending> {
  const baseline = drawBaseline(scenario, random);
  const source = new SimulatedSource(scenario, cases, random);
  source.apps.set(BASELINE, baseline);
  const decider = await ClimbDecider.begin(source, rules, REPEATS);
  const { edits, maxAttempts: total = Infinity } = scenario;
  const queue = Array.isArray(edits) ? inRandomOrder(edits, random) : Array<Edit>(MAX_ITERATIONS).fill(edits);
  const ending: Ending = {
    merged: false,
    baseline,
    kept: baseline,
    reported: null,
    attempts: 0,
    proposals: 0,
    uselessAttempts: [],
  };
  let last: { app: App; decision: Step["decision"] } | undefined;
  for (const [index, edit] of queue.entries()) {
    const budget = {
      total,
      left: total - source.attempts,
      proposalsLeft: queue.length - index,
      proposalCost: 0,
    };
    const { candidates, pace, isFrugal } = await decider.paceRound(budget, 1);
    if (candidates === 0 || decider.hasStalledBelowNoise) break;
    const failing = inSplit(decider.kept.tallies, "tuning").filter(({ passRate }) => passRate !== 1);
    const [aim] = chooseAims(
      failing.map(({ id }) => ({ id, kind: "", label: null, shortfall: decider.shortfallOf(id) })),
      1,
      index + 1,
      isFrugal,
    );
    const app = edit(ending.kept, random, {
      failures: (aim ?? failing.map(({ id }) => id)).map(Number),
      last,
    });
    const entry = { iteration: index + 1, candidate: 1, result: "simulated", aim, pace };
    source.apps.set(versionOf(entry), app);
    const steps = await decider.decideRound([entry], rulesVersion).catch(noVerdict);
    if (!steps) return { ...ending, attempts: source.attempts };
    for (const { decision, attempts = 0 } of steps) {
      if (app.isUseless ?? gainsNothing(edit)) ending.uselessAttempts.push(attempts);
      if (decision === "keep") ending.kept = app;
      last = { app, decision };
    }
    ending.proposals += 1;
  }
  const plan = { limit: total === Infinity ? null : total - source.attempts, earlier_bits: 0 };
  const final = await decider.finish([], plan, rulesVersion).catch(noVerdict);
  if (source.attempts > total) throw new Error(`A climb took ${source.attempts} of ${total} attempts`);
  const reported = final?.headline.measurement ? final.headline.delta : null;
  return { ...ending, merged: recommendsMerge(final), reported, attempts: source.attempts };
}

export function meanOf<Item>(items: readonly Item[], valueOf: (item: Item) => number): number {
  return sum(items, valueOf) / items.length;
}

/**
 * Every decision is taken by the product's own decider. The nth climb has the same seed under any rules.
 * @param isSettled whether the climbs so far are enough.
 */
export async function simulate(
  scenario: Scenario,
  chosen: Partial<Rules>,
  maxClimbs: number,
  rulesVersion: number = RULES_VERSION,
  isSettled?: (mergeRate: number, climbs: number) => boolean,
): Promise<Figures> {
  const rules = rulesSchema.parse({
    ...chosen,
    objective: scenario.objective,
    guardrails: scenario.guardrails,
  });
  const cases = casesOf(scenario).map((item) => new CachedCase(item));
  const endings: Ending[] = [];
  const mergeRate = (): number => meanOf(endings, ({ merged }) => Number(merged));
  while (endings.length < maxClimbs && !isSettled?.(mergeRate(), endings.length)) {
    const random = new Random(scenario.name, endings.length);
    endings.push(await climbOnce(scenario, cases, rules, random, rulesVersion));
  }
  return {
    mergeRate: mergeRate(),
    attempts: meanOf(endings, ({ attempts }) => attempts),
    uselessAttempts: meanOf(
      endings.flatMap(({ uselessAttempts }) => uselessAttempts),
      (attempts) => attempts,
    ),
    endings,
  };
}
