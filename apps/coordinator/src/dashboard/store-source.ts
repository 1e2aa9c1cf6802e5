import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { type WatchedRun, decodeText, runKindOf, trendOf } from "@evalfarm/protocol";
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
  const columns = scopesInOrder(store, run)
    .map((scope) => ({ scope, column: columnOf(scope, isClimb) }))
    .filter(({ column }) => (only.column ?? column) === column);
  let turnStart = performance.now();
  // A sweep goes case by case, so that the table's first rows are whole at once. A climb's columns differ in cases.
  for (const together of isClimb ? columns.map((column) => [column]) : [columns]) {
    const cases = only.case === undefined ? store.cases.inOrder(id) : store.cases.withId(id, only.case);
    for await (const { position, item } of cases) {
      if (isWithheld(run, item)) continue;
      for (const { scope, column } of together) {
        const attempts = Array.from(store.attempts.ofCase(scope, position), (attempt) =>
          Object.assign(attempt, { position }),
        );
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
  const blobs = store.blobs.folderOf(owner.project);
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
    labels: () => Promise.resolve(store.gradeLabels.ofRun(state.id)),
    addLabel: (label) => Promise.resolve(store.gradeLabels.record(state.id, label)),
    async startOf(output) {
      if (typeof output === "string") return output;
      for await (const chunk of blobs.open(output.blob)) return decodeText(chunk as Buffer);
      return "";
    },
    async attempt({ position, repeat, ...within }) {
      const scope = { run: state.id, ...within };
      const [item, stored] = [
        store.cases.at(state.id, position),
        store.attempts.find(scope, position, repeat),
      ];
      return item && stored && !isWithheld(run, item) ? loadAttempt(scope, item, stored, blobs) : undefined;
    },
  };
}

export function storeSource({ store, runs, scheduler }: RunServices & { runs: RunManager }): RunSource {
  const cachedSpend = responseCache<Pick<WatchedRun, "calls" | "spent_usd"> | undefined>();
  return {
    isLocal: false,
    async overview(filter, visible) {
      const watched: WatchedRun[] = [];
      const { runs: entries, next } = store.runs.list(filter, visible);
      for (const entry of entries) {
        const { id, status } = entry;
        const stored = store.runs.overviewOf(id);
        if (!stored) continue;
        const spend = status === "running" && (await cachedSpend(id, () => store.calls.closedSpend(id)));
        const activity = { progress: runs.progressOf(id), waiting: scheduler.whyBlocked(id) };
        watched.push({ ...entry, ...stored, ...spend, ...activity });
      }
      const { queue, workers } = scheduler.load;
      return { runs: watched, next, queue, workers };
    },
    filterChoices: (name, visible) => Promise.resolve(store.runs.filterChoices(name, visible)),
    trend: (filter, visible) =>
      Promise.resolve(trendOf(filter, (measured) => store.runs.list(measured, visible))),
    open(id, visible) {
      const run = runs.find(id);
      const isVisible = visible?.includes(run.owner.project) ?? true;
      return isVisible ? Promise.resolve(viewOf(store, run)) : Promise.reject(unknownRun(id));
    },
  };
}
