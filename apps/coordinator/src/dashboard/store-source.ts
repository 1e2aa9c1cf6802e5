import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { type RunEntry, type WatchedRun, decodeText, runKindOf, trendOf } from "@evalfarm/protocol";
import { columnOf, outlineOf } from "@evalfarm/ui/pages";
import { isWithheld, loadAttempt, scopesInOrder } from "../attempt-reader.ts";
import { type RunManager, unknownRun } from "../run-manager.ts";
import type { RunServices } from "../run.ts";
import type { StoredRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { responseCache } from "./response-cache.ts";
import type { CellFilter, GridCell, RunSource, ViewedRun } from "./run-source.ts";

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

function viewOf(store: Store, run: StoredRun): ViewedRun {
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

export function storeSource({ store, runs, scheduler }: RunServices & { runs: RunManager }): RunSource {
  const cachedSpend = responseCache<Pick<WatchedRun, "calls" | "spent_usd"> | undefined>();
  async function watch(entry: RunEntry): Promise<WatchedRun[]> {
    const { id, status } = entry;
    const stored = await store.runs.overviewOf(id);
    if (!stored) return [];
    const spend = status === "running" && (await cachedSpend(id, () => store.calls.closedSpend(id)));
    const activity = status === "running" ? runs.activityOf(id) : { progress: null, waiting: null };
    return [{ ...entry, ...stored, ...spend, ...activity }];
  }
  return {
    isLocal: false,
    async overview(filter, visible) {
      const { runs: entries, next } = await store.runs.list(filter, visible);
      const watched = (await Promise.all(entries.map(watch))).flat();
      const { queue, workers } = scheduler.farmLoad;
      return { runs: watched, next, queue, workers };
    },
    filterChoices: (name, visible) => store.runs.filterChoices(name, visible),
    trend: (filter, visible) => trendOf(filter, (measured) => store.runs.list(measured, visible)),
    async open(id, visible) {
      const run = await runs.find(id);
      if (visible && !visible.includes(run.owner.project)) throw unknownRun(id);
      return viewOf(store, run);
    },
  };
}
