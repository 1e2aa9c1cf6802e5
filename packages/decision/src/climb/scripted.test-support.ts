import {
  type Case,
  type FinalVerdict,
  type ImportedAttempt,
  type Leak,
  type Rules,
  type Split,
  type Step,
  rulesSchema,
} from "@evalfarm/protocol";
import { ClimbDecider } from "./decider.ts";
import { savedSource } from "./measurement-source.ts";

type ScriptedAttempt = Omit<ImportedAttempt, "transcript">;

const STATUSES: Readonly<Record<string, ScriptedAttempt["status"]>> = {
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
  /** Each attempt's cost in dollars, and also its duration in milliseconds. */
  cost?: number | ((index: number, repeat: number) => number | null);
}

export interface ClimbSetup {
  /** Scripts for remeasurements, keyed by "measurement version". Without one, a version's first script is reused. */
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

export function attemptOf(case_id: string, letter: string, cost: number | null = null): ScriptedAttempt {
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

export function attemptsOf(script: Script): Map<string, ScriptedAttempt[]> {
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
  { fresh = {}, fromSuite = false, canRerun = true, leaks = [] }: ClimbSetup = {},
): Promise<Climbed> {
  const orders: string[] = [];
  const source = savedSource({
    cases: casesOf(scripts[0]),
    canRerun,
    fromSuite,
    gradesFiles: false,
    resultName: () => null,
    attemptsOf: (measurement, version) =>
      attemptsOf(fresh[`${measurement} ${version}`] ?? scripts[Number.parseInt(version)] ?? {}),
  });
  const measure: typeof source.measure = (order) => {
    const size = order.counts ? "" : ` ×${order.through ?? order.repeats}`;
    orders.push(`${order.measurement} ${order.versions.join("+")}${size}`);
    return source.measure(order);
  };
  const decider = await ClimbDecider.begin({ ...source, measure }, rulesSchema.parse(rules), 3);
  const advice = Object.values(await decider.advice()).flat();
  for (let step = 1; step < scripts.length; step++) await decider.measureStep(`${step}.json`);
  const { steps } = decider;
  return {
    advice,
    steps,
    decisions: steps.map((step) => step.decision),
    final: await decider.finish(leaks),
    orders: [...new Set(orders)],
  };
}
