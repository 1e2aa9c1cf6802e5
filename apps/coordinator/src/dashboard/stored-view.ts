import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { ApiRefusal, decodeText, runKindOf } from "@evalfarm/protocol";
import { type Page, type RunComparison, columnOf, outlineOf } from "@evalfarm/ui/pages";
import { isWithheld, loadAttempt, scopesInOrder } from "../attempt-reader.ts";
import type { StoredRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { compareRuns } from "./comparison.ts";
import { runPage } from "./run-page.ts";
import type { CellFilter, GridCell, Side, ViewedRun } from "./run-source.ts";

/** Reading a large run gives way to other requests this often. */
const TURN_MS = 10;

async function* cellsOf(store: Store, run: StoredRun, only: CellFilter = {}): AsyncGenerator<GridCell> {
  const { id } = run.state;
  const isClimb = run.spec.climb !== null;
  const columns = (await scopesInOrder(store, run))
    .map((scope) => ({ scope, column: columnOf(scope, isClimb) }))
    .filter(({ column }) => (only.column ?? column) === column);
  let turnStart = performance.now();
  // A sweep goes case by case, so that the table's first rows are whole at once. A climb's columns differ in cases.
  for (const together of isClimb ? columns.map((column) => [column]) : [columns]) {
    const cases = only.case === undefined ? store.cases.inOrder(id) : await store.cases.withId(id, only.case);
    const readers = together.map((each) => ({
      ofCase: store.attempts.readerOf(each.scope, together.length),
      ...each,
    }));
    for await (const { position, item } of cases) {
      if (isWithheld(run, item)) continue;
      for (const { scope, column, ofCase } of readers) {
        const attempts = (await ofCase(position)).map((attempt) => Object.assign(attempt, { position }));
        if (attempts.length > 0) yield { scope, column, item, attempts };
        if (performance.now() - turnStart < TURN_MS) continue;
        await yieldToEventLoop();
        turnStart = performance.now();
      }
    }
  }
}

export function viewOf(store: Store, run: StoredRun): ViewedRun {
  const { owner, revision, spec, state } = run;
  const blobs = store.blobs.ofProject(owner.project);
  return {
    command: runKindOf(spec).name,
    revision,
    outline: outlineOf(spec),
    state,
    async readFile(path) {
      const hash = state.files[path];
      return hash ? decodeText(await blobs.read(hash)) : "";
    },
    cells: (only) => cellsOf(store, run, only),
    labels: () => store.gradeLabels.ofRun(state.id),
    addLabel: (label) => store.gradeLabels.record(state.id, label),
    async startOf(output) {
      if (typeof output === "string") return output;
      for await (const chunk of blobs.open(output.blob)) return decodeText(chunk as Buffer);
      return "";
    },
    async attempt({ position, repeat, ...within }) {
      const scope = { run: state.id, ...within };
      const [item, stored] = await Promise.all([
        store.cases.at(state.id, position),
        store.attempts.find(scope, position, repeat),
      ]);
      return item && stored && !isWithheld(run, item) ? loadAttempt(scope, item, stored, blobs) : undefined;
    },
  };
}

async function openStored(store: Store, id: string): Promise<ViewedRun> {
  const run = await store.runs.find(id);
  if (!run) throw new ApiRefusal(404, `The run ${id} has been deleted.`);
  return viewOf(store, run);
}

export async function storedPage(store: Store, id: string): Promise<Page> {
  return runPage(await openStored(store, id));
}

export interface StoredSide extends Pick<Side, "variant"> {
  id: string;
}

export async function storedComparison(
  store: Store,
  baseline: StoredSide,
  current: StoredSide,
): Promise<RunComparison> {
  return compareRuns(
    { run: await openStored(store, baseline.id), variant: baseline.variant },
    { run: await openStored(store, current.id), variant: current.variant },
  );
}
