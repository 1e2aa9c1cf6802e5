import {
  type Case,
  type FinalVerdict,
  type Leak,
  type Rules,
  type Split,
  type Step,
  rulesSchema,
} from "@evalfarm/protocol";
import type { SavedAttempt } from "../saved/saved-results.ts";
import { Referee } from "./referee.ts";
import { savedLab } from "./saved-lab.ts";

const STATUSES: Readonly<Record<string, SavedAttempt["status"]>> = {
  p: "passed",
  f: "failed",
  c: "crashed",
  e: "error",
  s: "error",
};

/**
 * By split, a word for each case and a letter for each attempt: pass, fail, crash, error or skip.
 * An upper-case word at the baseline is a regression case, and `12*pf` is twelve cases.
 */
export interface Script extends Partial<Record<Split, string>> {
  /** Of each attempt, in dollars and in milliseconds. */
  cost?: number | ((index: number, repeat: number) => number | null);
}

export interface Staging {
  /** By "measurement version". Any other measurement of a version repeats its first. */
  fresh?: Readonly<Record<string, Script>>;
  fromSuite?: boolean;
  canRerun?: boolean;
  leaks?: Leak[];
}

function wordsOf(script: Script): { item: Case; word: string }[] {
  return (["tuning", "held_out", "sealed"] as const).flatMap((split) =>
    (script[split]?.split(" ") ?? [])
      .flatMap((word) => {
        const [count, repeated = ""] = word.includes("*") ? word.split("*") : ["1", word];
        return Array.from({ length: Number(count) }, () => repeated);
      })
      .map((word, index) => {
        const suite = word === word.toUpperCase() ? "regression" : "capability";
        return {
          item: { id: `${split}${index}`, input: "", split, suite, fields: {} },
          word: word.toLowerCase(),
        };
      }),
  );
}

export function attemptOf(case_id: string, letter: string, cost: number | null = null): SavedAttempt {
  return {
    case_id,
    repeat: 1,
    status: STATUSES[letter] ?? "error",
    checks: letter === "c" ? {} : { exact: { pass: "pf".includes(letter) ? letter === "p" : null } },
    message: null,
    output: letter,
    cost_usd: cost,
    duration_ms: cost,
    usage: null,
    stop_reason: letter === "s" ? "skipped" : null,
    model: null,
  };
}

export function casesOf(script: Script): Case[] {
  return wordsOf(script).map(({ item }) => item);
}

export function attemptsOf(script: Script): Map<string, SavedAttempt[]> {
  const { cost = null } = script;
  return new Map(
    wordsOf(script).map(({ item, word }, index) => [
      item.id,
      word.split("").map((letter, at) => ({
        ...attemptOf(item.id, letter, typeof cost === "function" ? cost(index, at + 1) : cost),
        repeat: at + 1,
      })),
    ]),
  );
}

export interface Climbed {
  advice: string[];
  steps: Step[];
  decisions: string[];
  final: FinalVerdict;
  /** Each "measurement version" that was asked for, with its repeats. */
  orders: string[];
}

export async function climbOver(
  scripts: readonly [Script, ...Script[]],
  rules: Partial<Rules> = {},
  { fresh = {}, fromSuite = false, canRerun = true, leaks = [] }: Staging = {},
): Promise<Climbed> {
  const orders: string[] = [];
  const lab = savedLab({
    cases: casesOf(scripts[0]),
    canRerun,
    fromSuite,
    gradesFiles: false,
    resultName: () => null,
    attemptsOf: (measurement, version) =>
      attemptsOf(fresh[`${measurement} ${version}`] ?? scripts[Number.parseInt(version)] ?? {}),
  });
  const measure: typeof lab.measure = (order) => {
    orders.push(`${order.measurement} ${order.versions.join("+")} ×${order.repeats}`);
    return lab.measure(order);
  };
  const referee = await Referee.begin({ ...lab, measure }, rulesSchema.parse(rules), 3);
  const advice = Object.values(await referee.advice()).flat();
  for (let step = 1; step < scripts.length; step++) await referee.judge(`${step}.json`);
  const { steps } = referee;
  return {
    advice,
    steps,
    decisions: steps.map((step) => step.decision),
    final: await referee.finish(leaks),
    orders,
  };
}
