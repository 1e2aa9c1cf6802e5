import { relative, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { caseOfAttempt } from "@evalfarm/formats";
import {
  ApiRefusal,
  MAX_FILTER_CHOICES,
  type RunFilter,
  type RunListing,
  type WatchedRun,
  listRuns,
  trendOf,
  withoutBodies,
} from "@evalfarm/protocol";
import {
  type DocumentedRun,
  type FoundRun,
  RunFinder,
  appendLabels,
  attemptAtPosition,
  positionedAttempts,
  readLabelLog,
  readRun,
} from "@evalfarm/run-folder/browse";
import { columnOf } from "@evalfarm/ui/pages";
import { LRUCache } from "lru-cache";
import { compareRuns } from "./comparison.ts";
import { responseCache } from "./response-cache.ts";
import { runPage } from "./run-page.ts";
import type { CellFilter, GridCell, RunSource, ViewedRun } from "./run-source.ts";

/** A request waits this long for a new scan of the folders, and then takes the last one. */
const SCAN_WAIT_MS = 200;
/** A few pages of the list. */
const CACHED_RUNS = 200;

/** A case's attempts in one column are next to each other. */
async function* cellsOf(
  { files: folder, entry: { command } }: FoundRun,
  only: CellFilter = {},
): AsyncGenerator<GridCell> {
  let cell: GridCell | undefined;
  for await (const { position, attempt } of positionedAttempts(folder, only.case)) {
    const column = columnOf(attempt, command === "hillclimb-run");
    if ((only.column ?? column) !== column) continue;
    if (cell?.column !== column || cell.item.id !== attempt.case_id) {
      if (cell) yield cell;
      const { measurement, version, variant } = attempt;
      cell = { scope: { measurement, version, variant }, column, item: caseOfAttempt(attempt), attempts: [] };
    }
    const { input, expected, stderr, transcript, fetches, files, calls, ...listed } = attempt;
    cell.attempts.push({ position, calls: calls.map(withoutBodies), ...listed });
  }
  if (cell) yield cell;
}

function viewOf(run: FoundRun, documents: DocumentedRun): ViewedRun {
  const { entry, files, revision } = run;
  return {
    command: entry.command,
    revision,
    ...documents,
    readFile: (path) => files.text(path),
    cells: (only) => cellsOf(run, only),
    startOf: (output) => Promise.resolve(typeof output === "string" ? output : ""),
    attempt: ({ position }) => attemptAtPosition(files, position),
    labels: () => readLabelLog(files),
    addLabel: (label) => appendLabels(files, [label]),
    folder: files.path,
  };
}

function rowOf(root: string, { entry, revision }: FoundRun, { outline, state }: DocumentedRun): WatchedRun {
  const { calls = 0, cost_usd = null, budget_usd = null } = state.spend ?? {};
  const activity = { progress: null, waiting: null, refusal: null };
  const variants = outline.variants.map(({ name }) => name);
  const folder = relative(root, entry.folder) || ".";
  return { ...entry, folder, revision, ...activity, spent_usd: cost_usd, calls, budget_usd, variants };
}

/** A search also finds a run by its folder. */
function listOf(
  root: string,
  runs: readonly FoundRun[],
  filter: RunFilter,
): RunListing<FoundRun["entry"] & { run: FoundRun }> {
  return listRuns(
    runs.map((run) => ({
      run,
      ...run.entry,
      config: `${run.entry.config} ${run.entry.folder.slice(root.length)}`,
    })),
    filter,
  );
}

export function folderSource(folder: string): RunSource {
  const root = resolve(folder);
  const finder = new RunFinder(root);
  const scans = responseCache<FoundRun[]>();
  let last: FoundRun[] | undefined;
  const found = (): Promise<FoundRun[]> => {
    const scan = scans("", async () => (last = await finder.scan()));
    return last ? Promise.race([scan, sleep(SCAN_WAIT_MS, last)]) : scan;
  };
  const documents = new LRUCache<FoundRun, Promise<DocumentedRun>>({
    max: CACHED_RUNS,
    memoMethod: ({ files, entry }) => readRun(files, entry),
  });
  return {
    isLocal: true,
    page: runPage,
    compare: compareRuns,
    async overview(filter) {
      const { runs, next } = listOf(root, await found(), filter);
      const rows: WatchedRun[] = [];
      for (const { run } of runs) rows.push(rowOf(root, run, await documents.memo(run)));
      return { runs: rows, next };
    },
    async filterChoices(name) {
      const entries = (await found()).map(({ entry }) => entry).reverse();
      const branches = entries.flatMap(
        (entry) => ((name || entry.name) === entry.name && entry.branch) || [],
      );
      const latest = (values: string[]): string[] => [...new Set(values)].slice(0, MAX_FILTER_CHOICES);
      return { names: latest(entries.map((entry) => entry.name)), branches: latest(branches) };
    },
    async trend(filter) {
      const runs = await found();
      return trendOf(filter, (measured) => listOf(root, runs, measured));
    },
    async open(id) {
      const run = (await found()).find(({ entry }) => entry.id === id);
      if (!run) throw new ApiRefusal(404, `There is no run ${id} in ${root}.`);
      return viewOf(run, await documents.memo(run));
    },
  };
}
