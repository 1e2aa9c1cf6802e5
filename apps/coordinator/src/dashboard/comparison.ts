import {
  type SavedResult,
  type VariantChoice,
  type VariantResults,
  diffVariants,
  matchVariants,
  otherQuestions,
} from "@evalfarm/decision";
import { BASELINE, MAIN, lastKept, rulesSchema } from "@evalfarm/protocol";
import {
  type Page,
  type RunComparison,
  columnOf,
  diffPage,
  distinctColumns,
  ungatedPage,
} from "@evalfarm/ui/pages";
import { UserError, formatCount, listSome, pluralize, sum } from "@evalfarm/util";
import type { Side, ViewedRun } from "./run-source.ts";

/** The limit for each side, over all its variants, since both sides are kept in memory. */
const MAX_ATTEMPTS = 100_000;
const SHORT_ID = 8;

interface ComparedColumn {
  run: ViewedRun;
  variant: string;
  column: string;
  name: string;
}

type ColumnPairs = (readonly [baseline: ComparedColumn, current: ComparedColumn])[];

function shortId({ state }: ViewedRun): string {
  return state.id.slice(0, SHORT_ID);
}

function choiceOf({ run, variant }: Side): VariantChoice {
  // A climb's folder does not name its one variant.
  const names = run.outline.variants.length > 0 ? run.outline.variants.map(({ name }) => name) : ["default"];
  if (run.command === "judge-run") {
    throw new UserError(`The run ${shortId(run)} is a judge-run, and has no scores to compare.`);
  }
  if (variant !== undefined && !names.includes(variant)) {
    throw new UserError(
      `The run ${shortId(run)} has no variant "${variant}". Choose one of: ${listSome(names)}.`,
    );
  }
  return { names, chosen: variant };
}

/** For a climb, the column is the last version that it kept. */
function columnFor({ run }: Side, variant: string): ComparedColumn {
  const { climb } = run.state;
  const kept = climb?.results[`results/${lastKept(climb).result}`];
  const scope = { variant, ...(kept ?? { measurement: MAIN, version: BASELINE }) };
  const column = columnOf(scope, run.command === "hillclimb-run");
  return { run, variant, column, name: `${shortId(run)} ${column}` };
}

function requireGateable(columns: readonly ComparedColumn[]): void {
  const attempts = sum(
    columns,
    ({ run, variant }) => run.state.sweep?.variants.find(({ name }) => name === variant)?.attempts ?? 0,
  );
  for (const { run } of columns) {
    const { status } = run.state;
    if (status !== "complete") throw new UserError(`The run ${shortId(run)} is ${status}.`);
    if (attempts > MAX_ATTEMPTS) throw tooLarge(run);
  }
}

function tooLarge(run: ViewedRun): UserError {
  return new UserError(
    `The run ${shortId(run)} has over ${formatCount(MAX_ATTEMPTS)} attempts to compare, which is the dashboard's maximum. Choose one variant, or use evalfarm diff.`,
  );
}

async function resultOf({ run, column, name }: ComparedColumn): Promise<SavedResult> {
  const cases: SavedResult["cases"] = [];
  const attempts: SavedResult["attempts"] = new Map();
  let count = 0;
  for await (const { item, attempts: own } of run.cells({ column })) {
    // A climb's state does not tell its size.
    if ((count += own.length) > MAX_ATTEMPTS) throw tooLarge(run);
    cases.push(item);
    attempts.set(
      item.id,
      own.map((attempt) => ({ ...attempt, case_id: item.id, output: "" })),
    );
  }
  return { name, format: "evalfarm", fromSuite: run.outline.gradesItself, incomplete: null, cases, attempts };
}

/** Gates as `evalfarm diff` does, but leaves out an id that now stands for another case, where `diff` refuses. */
async function gatedPage(pairs: ColumnPairs, oneSided: string[], names: string[]): Promise<Page> {
  for (const side of [0, 1] as const) requireGateable(pairs.map((pair) => pair[side]));
  const variants: VariantResults[] = [];
  const replaced = new Set<string>();
  for (const [before, after] of pairs) {
    const [baseline, current] = [await resultOf(before), await resultOf(after)];
    const own = new Set(otherQuestions(baseline.cases, current.cases));
    for (const result of [baseline, current]) result.cases = result.cases.filter(({ id }) => !own.has(id));
    for (const id of own) replaced.add(id);
    variants.push({ name: after.variant, baseline, current });
  }
  const leftOut = `Left out, since the same id now asks another question: ${pluralize(replaced.size, "case")} (${listSome([...replaced])}).`;
  if (replaced.size > 0 && variants.some(({ current }) => current.cases.length === 0)) {
    throw new UserError(leftOut);
  }
  const allCases = { split: null, manifest: null, exclude: [] };
  const rules = { ...rulesSchema.parse({}), ...pairs[0]?.[1].run.outline.gate };
  const { diff, moved } = diffVariants(variants, oneSided, allCases, rules);
  const page = diffPage(diff, names, moved());
  return replaced.size > 0 ? { ...page, reasons: [...page.reasons, leftOut] } : page;
}

function sidesOf(columns: readonly ComparedColumn[]): RunComparison["sides"] {
  const names = distinctColumns(columns.map(({ name }) => name));
  return columns.map(({ run, column }, index) => ({
    run: run.state.id,
    column,
    name: names[index] ?? column,
  }));
}

/** Two runs that cannot be gated still have their cases side by side. */
export async function compareRuns(baseline: Side, current: Side): Promise<RunComparison> {
  const choices = [choiceOf(baseline), choiceOf(current)] as const;
  const chosenOf = (side: Side, { names, chosen }: VariantChoice): ComparedColumn[] =>
    (chosen === undefined ? names : [chosen]).map((name) => columnFor(side, name));
  let sides = sidesOf([...chosenOf(baseline, choices[0]), ...chosenOf(current, choices[1])]);
  try {
    const { pairs, oneSided } = matchVariants(...choices, "Choose a variant of each run.");
    const columns = pairs.map(([a, b]) => [columnFor(baseline, a), columnFor(current, b)] as const);
    sides = sidesOf(columns.flat());
    const names = sides.map(({ name }) => name);
    return { page: await gatedPage(columns, oneSided, names), sides };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const title = `${shortId(current.run)} against ${shortId(baseline.run)}`;
    return { page: ungatedPage(title, error.message), sides };
  }
}
