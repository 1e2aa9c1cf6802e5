import { ClimbDecider, TooManyErrors, seedFrom } from "@evalfarm/decision";
import {
  BASELINE,
  type Case,
  RULES_VERSION,
  type Rules,
  recommendsMerge,
  rulesSchema,
  versionAt,
} from "@evalfarm/protocol";
import { drawApp, gainsNothing, useless } from "./app.ts";
import { CachedCase } from "./cached-case.ts";
import { SimulatedSource } from "./simulated-source.ts";
import { Random } from "./random.ts";
import type { Scenario } from "./scenarios.ts";

const REPEATS = 3;
const DEAL = ["tuning", "held_out", "sealed", "tuning"] as const;

export interface Figures {
  /** The share of climbs that end in a merge. */
  mergeRate: number;
  /** The mean number of attempts per climb spent on edits that gain nothing. */
  uselessAttempts: number;
}

interface Ending {
  merged: boolean;
  uselessAttempts: number;
}

/** Too many errors end a climb without a verdict, and so without a merge. */
function noVerdict(error: unknown): Ending {
  if (error instanceof TooManyErrors) return { merged: false, uselessAttempts: 0 };
  throw error;
}

/** Applies the default split's proportions exactly, so that no figure depends on how one seed happens to divide the cases. */
function casesOf({ cases, split, tags }: Scenario): Case[] {
  const ids = Array.from({ length: cases }, (_, index) => String(index));
  const shuffled = ids.toSorted((a, b) => seedFrom(0, a) - seedFrom(0, b));
  return ids.map((id, index) => ({
    id,
    input: index,
    split: split ? split(index) : DEAL[shuffled.indexOf(id) % DEAL.length],
    fields: tags ? { tags: [`tag ${index % tags}`] } : ({} as Case["fields"]),
  }));
}

async function climbOnce(
  scenario: Scenario,
  cases: readonly CachedCase<Case>[],
  rules: Rules,
  random: Random,
  rulesVersion: number,
): Promise<Ending> {
  let kept = (scenario.setup ?? useless)(drawApp(cases.length, random), random);
  const source = new SimulatedSource(scenario, cases, random);
  source.apps.set(BASELINE, kept);
  const decider = await ClimbDecider.begin(source, rules, REPEATS);
  const shuffled = scenario.edits
    .map((edit) => ({ edit, rank: random.uniform() }))
    .sort((a, b) => a.rank - b.rank);
  let uselessAttempts = 0;
  for (const [index, { edit }] of shuffled.entries()) {
    const [version, candidate] = [versionAt(index + 1), edit(kept, random)];
    source.apps.set(version, candidate);
    const { decision, measurement } = await decider.measureStep("simulated", null, rulesVersion);
    if (measurement !== null && gainsNothing(edit)) {
      uselessAttempts += source.attemptsMade({ measurement, version });
    }
    if (decision === "keep") kept = candidate;
    if (decider.hasStalledBelowNoise) break;
  }
  return { merged: recommendsMerge(await decider.finish([], rulesVersion)), uselessAttempts };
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
  let [climbs, merges, attempts] = [0, 0, 0];
  for (; climbs < maxClimbs && !isSettled?.(merges / climbs, climbs); climbs++) {
    const random = new Random(scenario.name, climbs);
    const { merged, uselessAttempts } = await climbOnce(scenario, cases, rules, random, rulesVersion).catch(
      noVerdict,
    );
    merges += Number(merged);
    attempts += uselessAttempts;
  }
  return { mergeRate: merges / climbs, uselessAttempts: attempts / climbs };
}
