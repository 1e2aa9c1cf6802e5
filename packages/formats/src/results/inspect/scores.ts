import { type Checks, RESERVED_NAME } from "@evalfarm/protocol";
import { isRecord } from "@evalfarm/util";
import { metricsFrom, scoreBeside } from "../numbers.ts";
import { judgeOf } from "./judges.ts";
import type { LogHeader, Sample, Score } from "./log.ts";

const PASSING = /^(C|yes|true)$/i;
const FAILING = /^(I|N|no|false)$/i;
/** What Inspect's own metrics count a `P` as. */
const PARTIAL_CREDIT = 0.5;
const UNNAMED_SCORER = "score";

type Scored = Pick<Sample, "score" | "scores">;
/** Each scorer under the name that `scores` gives it, with the model that grades for it, if one does. */
type Scorers = ReadonlyMap<string, string | undefined>;

/** The scorers that should have graded each sample. */
export function declaredScorers(header: LogHeader, samples: readonly Scored[]): Scorers {
  const seen = new Set<string>();
  for (const { scores } of samples) for (const name in scores) seen.add(name);
  const declared = header.eval.scorers?.length
    ? header.eval.scorers
    : [...(seen.size > 0 ? seen : [UNNAMED_SCORER])].map((name) => ({ name }));
  const uses = new Map<string, number>();
  return new Map(
    declared.map((scorer) => {
      // Inspect drops a scorer's package, and numbers a scorer that is used again.
      const base = seen.has(scorer.name) ? scorer.name : scorer.name.slice(scorer.name.lastIndexOf("/") + 1);
      const count = uses.get(base) ?? 0;
      uses.set(base, count + 1);
      return [count === 0 ? base : `${base}${count}`, judgeOf(scorer, header)];
    }),
  );
}

/** One value of a score. A dictionary has one for each key. */
interface Leaf {
  name: string;
  value: unknown;
  scorer: string;
  score: Score;
}

function leavesOf(sample: Scored, scorers: Scorers): Leaf[] {
  const scores = sample.score
    ? { [scorers.keys().next().value ?? UNNAMED_SCORER]: sample.score }
    : sample.scores;
  const leaves: Leaf[] = [];
  for (const scorer in scores) {
    const score = scores[scorer] ?? {};
    const { value } = score;
    if (!isRecord(value)) leaves.push({ name: scorer, value, scorer, score });
    else for (const key in value) leaves.push({ name: `${scorer}/${key}`, value: value[key], scorer, score });
  }
  return leaves;
}

export function checksOf(sample: Scored, scorers: Scorers, threshold: number): Checks {
  const leaves = leavesOf(sample, scorers);
  // The reserved name cannot be assigned, and is refused later.
  if (leaves.length === 0 || leaves[0]?.name === RESERVED_NAME) {
    return Object.fromEntries([...scorers.keys()].map((name) => [name, { pass: null }]));
  }
  const checks: Checks = {};
  for (const { name, value, scorer, score } of leaves) {
    const check = (checks[name] = toCheck(value, score, threshold));
    const judge = scorers.get(scorer);
    if (judge) check.judge = judge;
  }
  return checks;
}

/**
 * The checks that are metrics too: those that any sample gives a number for. Their range is not asked, since it can
 * differ between two logs of one eval.
 */
export function numericNames(samples: readonly Scored[], scorers: Scorers): Set<string> {
  const names = new Set<string>();
  for (const sample of samples) {
    for (const { name, value } of leavesOf(sample, scorers)) {
      if (numberIn(value) !== undefined) names.add(name);
    }
  }
  return names;
}

export function metricsOf(
  sample: Scored,
  scorers: Scorers,
  numeric: ReadonlySet<string>,
): ReturnType<typeof metricsFrom> {
  if (numeric.size === 0) return {};
  const leaves = leavesOf(sample, scorers).filter(({ name }) => numeric.has(name));
  return metricsFrom(leaves.map(({ name, value }) => [name, numberIn(value) ?? creditFor(value)]));
}

function toCheck(value: unknown, { explanation, answer }: Score, threshold: number): Checks[string] {
  const [number, credit] = [numberIn(value), creditFor(value)];
  const amount = number ?? credit;
  if (amount === undefined && value !== null) {
    return { pass: null, reason: "The score is none of C, I, P, N, yes, no, a boolean or a number." };
  }
  const isVerdict = credit === 0 || credit === 1;
  const pass = amount === undefined ? null : isVerdict ? credit === 1 : amount >= threshold;
  // A threshold such as 7 shows that the numbers are on another scale, where a 1 is not full marks.
  const score = scoreBeside(pass, threshold >= 0 && threshold <= 1 ? amount : credit);
  const reason = [explanation, answer].find((text) => typeof text === "string" && text !== "");
  return typeof reason === "string" ? { pass, ...score, reason } : { pass, ...score };
}

function numberIn(value: unknown): number | undefined {
  const number = typeof value === "string" && value.trim() !== "" ? Number(value) : value;
  return typeof number === "number" && !Number.isNaN(number) ? number : undefined;
}

/** What a boolean or a word is worth. */
function creditFor(value: unknown): number | undefined {
  if (typeof value === "boolean") return Number(value);
  if (typeof value !== "string") return undefined;
  const word = value.trim();
  if (PASSING.test(word)) return 1;
  if (FAILING.test(word)) return 0;
  return word.toUpperCase() === "P" ? PARTIAL_CREDIT : undefined;
}
