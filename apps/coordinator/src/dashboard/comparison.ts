import {
  type SavedResult,
  type VariantChoice,
  type VariantResults,
  diffVariants,
  matchVariants,
} from "@evalfarm/decision";
import { BASELINE, MAIN, lastKept, rulesSchema, runKindOf, subjectTraits } from "@evalfarm/protocol";
import { UserError, formatCount, listSome } from "@evalfarm/util";
import type { Scope } from "../store/attempts.ts";
import type { StoredRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { type RunComparison, columnOf, diffPage, distinctColumns } from "@evalfarm/ui/pages";

/** For each side, over all its variants, since both are held in memory. */
const MAX_ATTEMPTS = 100_000;
const SHORT_ID = 8;

export interface Side {
  run: StoredRun;
  /** Where none is named, the two runs' variants are matched by name. */
  variant: string | undefined;
}

function choiceOf({ run: { spec, state }, variant }: Side): VariantChoice {
  const { id, status } = state;
  const names = spec.variants.map(({ name }) => name);
  if (runKindOf(spec).name === "judge-run") {
    throw new UserError(`The run ${id} is a judging, and has no scores to compare.`);
  }
  if (status !== "complete") {
    throw new UserError(`The run ${id} is ${status}. Only complete runs can be compared.`);
  }
  if (variant !== undefined && !names.includes(variant)) {
    throw new UserError(`The run ${id} has no variant "${variant}". Choose one of: ${listSome(names)}.`);
  }
  return { names, chosen: variant };
}

/** Of a climb, the version that it kept. */
function scopeOf({ state: { id, climb } }: StoredRun, variant: string): Scope {
  const kept = climb?.results[`results/${lastKept(climb).result}`];
  return { run: id, variant, ...(kept ?? { measurement: MAIN, version: BASELINE }) };
}

async function resultOf(store: Store, { spec }: StoredRun, scope: Scope, name: string): Promise<SavedResult> {
  const fromSuite = subjectTraits(spec).gradesItself;
  const result: SavedResult = {
    name,
    format: "evalfarm",
    fromSuite,
    incomplete: null,
    cases: [],
    attempts: new Map(),
  };
  for await (const { position, item } of store.cases.inOrder(scope.run)) {
    const attempts = [...store.attempts.ofCase(scope, position)].map(
      ({ stderr, transcript, calls, bodies, ...stored }) => ({ ...stored, case_id: item.id, output: "" }),
    );
    if (attempts.length === 0) continue;
    result.cases.push(item);
    result.attempts.set(item.id, attempts);
  }
  return result;
}

/** What `evalfarm diff` says of the two, by its default rules. */
export async function compareRuns(store: Store, baseline: Side, current: Side): Promise<RunComparison> {
  const { pairs, oneSided } = matchVariants(
    choiceOf(baseline),
    choiceOf(current),
    "Choose a variant of each run.",
  );
  const describe = ({ run }: Side, variant: string): { scope: Scope; column: string; name: string } => {
    const scope = scopeOf(run, variant);
    const column = columnOf(scope, run.spec.climb !== null);
    return { scope, column, name: `${scope.run.slice(0, SHORT_ID)} ${column}` };
  };
  const described = pairs.map(
    ([before, after]) => [describe(baseline, before), describe(current, after)] as const,
  );
  for (const [index, { run }] of [baseline, current].entries()) {
    const counts = described.map((pair) => store.attempts.count(pair[index === 0 ? 0 : 1].scope));
    if (counts.reduce((total, count) => total + count) <= MAX_ATTEMPTS) continue;
    throw new UserError(
      `The run ${run.state.id} has over ${formatCount(MAX_ATTEMPTS)} attempts to compare, the most that the farm takes. Choose one variant, or fetch both runs and use evalfarm diff.`,
    );
  }
  const variants: VariantResults[] = [];
  for (const [before, after] of described) {
    variants.push({
      name: after.scope.variant,
      baseline: await resultOf(store, baseline.run, before.scope, before.name),
      current: await resultOf(store, current.run, after.scope, after.name),
    });
  }
  const diff = diffVariants(
    variants,
    oneSided,
    { split: null, manifest: null, exclude: [] },
    rulesSchema.parse({}),
  );
  const sides = described.flat();
  const names = distinctColumns(sides.map(({ name }) => name));
  return {
    page: diffPage(diff, names),
    sides: sides.map(({ scope, column }, index) => ({
      run: scope.run,
      column,
      name: names[index] ?? column,
    })),
  };
}
