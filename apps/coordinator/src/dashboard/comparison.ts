import { type SavedResult, diffResults } from "@evalfarm/decision";
import {
  BASELINE,
  MAIN,
  UserError,
  commandOf,
  lastKept,
  listSome,
  rulesSchema,
  grouped,
} from "@evalfarm/protocol";
import { type Comparison, columnOf, diffPage, distinctColumns } from "@evalfarm/ui/pages";
import type { Scope } from "../store/attempts.ts";
import type { StoredRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";

/** Both sides are held in memory. */
const MOST_ATTEMPTS = 100_000;
const SHORT_ID = 8;

export interface Side {
  run: StoredRun;
  /** The first, where none is named. */
  variant: string | undefined;
}

/** Of a climb, the version that it kept. */
function scopeOf({ run: { spec, state }, variant = spec.variants[0]?.name ?? "" }: Side): Scope {
  const { id, climb, status } = state;
  const names = spec.variants.map(({ name }) => name);
  if (commandOf(spec) === "judge-run") {
    throw new UserError(`The run ${id} is a judging, and has no scores to compare.`);
  }
  if (status !== "complete") {
    throw new UserError(`The run ${id} is ${status}. Only complete runs can be compared.`);
  }
  if (!names.includes(variant)) {
    throw new UserError(`The run ${id} has no variant "${variant}". Choose one of: ${listSome(names)}.`);
  }
  const kept = climb?.results[`results/${lastKept(climb).result}`];
  return { run: id, variant, ...(kept ?? { measurement: MAIN, version: BASELINE }) };
}

async function resultOf(store: Store, { spec }: StoredRun, scope: Scope, name: string): Promise<SavedResult> {
  if (store.attempts.count(scope) > MOST_ATTEMPTS) {
    throw new UserError(
      `${name} has over ${grouped(MOST_ATTEMPTS)} attempts, the most that the farm compares. Fetch both runs, and use evalfarm diff.`,
    );
  }
  const fromSuite = spec.evaluation.form === "evaluate";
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
export async function compareRuns(store: Store, baseline: Side, current: Side): Promise<Comparison> {
  const describe = (side: Side): { scope: Scope; column: string; name: string } => {
    const scope = scopeOf(side);
    const column = columnOf(scope, side.run.spec.climb !== null);
    return { scope, column, name: `${scope.run.slice(0, SHORT_ID)} ${column}` };
  };
  const [before, after] = [describe(baseline), describe(current)];
  const diff = diffResults(
    await resultOf(store, baseline.run, before.scope, before.name),
    await resultOf(store, current.run, after.scope, after.name),
    { split: null, manifest: null, exclude: [] },
    rulesSchema.parse({}),
  );
  const names = distinctColumns([before.name, after.name]);
  return {
    page: diffPage(diff, names),
    sides: [before, after].map(({ scope, column }, index) => ({
      run: scope.run,
      column,
      name: names[index] ?? column,
    })),
  };
}
