import type { Checks } from "@evalfarm/protocol";
import { isRecord } from "@evalfarm/util";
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
  const seen = new Set(samples.flatMap((sample) => Object.keys(sample.scores ?? {})));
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

export function checksOf(sample: Scored, scorers: Scorers, threshold: number): Checks {
  const [first = UNNAMED_SCORER] = scorers.keys();
  const scores = sample.score ? { [first]: sample.score } : (sample.scores ?? {});
  const checks = Object.entries(scores).flatMap(([scorer, score]) => {
    const judge = scorers.get(scorer);
    return valuesOf(scorer, score).map(
      ([name, value]) => [name, { ...toCheck(value, score, threshold), ...(judge && { judge }) }] as const,
    );
  });
  return Object.fromEntries(
    checks.length > 0 ? checks : [...scorers.keys()].map((name) => [name, { pass: null }]),
  );
}

function valuesOf(scorer: string, { value }: Score): [name: string, value: unknown][] {
  if (!isRecord(value)) return [[scorer, value]];
  return Object.entries(value).map(([key, leaf]) => [`${scorer}/${key}`, leaf]);
}

function toCheck(value: unknown, { explanation, answer }: Score, threshold: number): Checks[string] {
  const pass = passes(value, threshold);
  if (pass === null && value !== null) {
    return { pass, reason: "The score is none of C, I, P, N, yes, no, a boolean or a number." };
  }
  const reason = [explanation, answer].find((text) => typeof text === "string" && text !== "");
  return typeof reason === "string" ? { pass, reason } : { pass };
}

function passes(value: unknown, threshold: number): boolean | null {
  if (typeof value === "boolean") return value;
  if (typeof value === "number") return value >= threshold;
  if (typeof value !== "string") return null;
  const word = value.trim();
  if (PASSING.test(word)) return true;
  if (FAILING.test(word)) return false;
  if (word.toUpperCase() === "P") return PARTIAL_CREDIT >= threshold;
  return word === "" || Number.isNaN(Number(word)) ? null : Number(word) >= threshold;
}
