import type { FilterChoices, Overview, Trend } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { ErrorNotice, Link, useAsync, useHashParams, useTitle } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { FarmLoad } from "./farm-load.tsx";
import { shortId } from "./run-facts.tsx";
import { RunFilters, filterIn } from "./run-filters.tsx";
import { RunsTable } from "./runs-table.tsx";
import { IS_LOCAL, useSession } from "./session.ts";
import { TrendView } from "./trend/trend-view.tsx";
import { useHeldRows } from "./use-held-rows.ts";
import { useRun } from "./use-run.ts";

const PAGE_RUNS = 25;
const TREND_RUNS = 1000;
const LIST_ID = "runs";

const NO_RUNS = IS_LOCAL
  ? 'There are no run folders here yet. They appear as "evalfarm sweep --output" writes them.'
  : 'There are no runs yet. Submit one with "evalfarm sweep --farm".';

/**
 * Keeps the last value while the next one loads, so that the page does not collapse between two filters.
 * @param isHeld also keeps it in place of a newer one for the same filter.
 */
function useLast<Value extends { key: string }>(value: Value | undefined, isHeld = false): Value | undefined {
  const last = useRef(value);
  if (value && !(isHeld && last.current?.key === value.key)) last.current = value;
  return last.current;
}

export function RunsView(): JSX.Element {
  const { api } = useSession();
  const params = useHashParams();
  const { name, branch, label, project, before, pick } = params;
  const filter = filterIn(params);
  useTitle(`${["Runs", ...Object.values(filter)].join(" · ")} · evalfarm`);

  const key = JSON.stringify([filter, before]);
  const load = async (): Promise<Overview & { key: string }> => ({
    key,
    ...(await api.overview({ ...filter, before, limit: PAGE_RUNS })),
  });
  const list = useAsync(key, load, true);
  const overview = useLast(list.value);
  const { rows, added, isHeld, handlers } = useHeldRows(overview?.runs ?? [], overview?.key ?? "");

  const historyKey = JSON.stringify([name, branch, label, project]);
  const loadHistory = async (): Promise<{
    key: string;
    choices: FilterChoices;
    trend: Trend | undefined;
  }> => {
    const trendOf = (only: string | undefined): Promise<Trend> | undefined =>
      only ? api.trend({ name: only, branch, label, project, limit: TREND_RUNS }) : undefined;
    const [choices, named] = await Promise.all([api.filterChoices(name), trendOf(name)]);
    const trend = named ?? (choices.names.length === 1 ? await trendOf(choices.names[0]) : undefined);
    return { key: historyKey, choices, trend };
  };
  // Loaded again when a listed run starts or stops, but not when the list first arrives.
  const listed = overview && rows.map(({ id, status }) => id + status).join();
  const firstListed = useRef(listed);
  firstListed.current ??= listed;
  const version = listed === firstListed.current ? "" : `changed to ${listed}`;
  const history = useAsync(historyKey, loadHistory, false, version);
  const shown = useLast(history.value, isHeld);
  const { value: picked, error: pickError } = useRun(pick);

  const prompt = pick
    ? `${picked?.name ?? "Run"} ${shortId(pick)} is picked. Choose the run to compare it with.`
    : `To compare two runs, click Compare on each.${shown?.trend ? "" : " Choose an eval to see its trend."}`;
  const page = (text: string, to: number | undefined): JSX.Element => (
    <Link to={{ ...params, before: to?.toString() }} at={LIST_ID} class="button">
      {text}
    </Link>
  );
  return (
    <>
      <h1>Runs</h1>
      <RunFilters names={[]} branches={[]} {...shown?.choices} />
      <div class="toast">
        <ErrorNotice message={list.error ?? history.error ?? pickError} />
      </div>
      {overview && (shown || history.error) && (
        <>
          {shown?.trend && <TrendView trend={shown.trend} />}
          <p class="hint prompt" role="status" id={LIST_ID} tabIndex={-1}>
            {rows.length === 0 && (before || Object.keys(filter).length > 0 ? "No run matches." : NO_RUNS)}
            {added > 0 ? (
              <b>{pluralize(added, "new run")}: move the pointer off the list.</b>
            ) : (
              rows.length > 0 && prompt
            )}
          </p>
          {rows.length > 0 && (
            <div class="runs" {...handlers}>
              <RunsTable runs={rows} picked={picked} />
            </div>
          )}
          <nav class="pager" aria-label="Pages of runs">
            {before && page("Newest runs", undefined)}
            {overview.next !== null && page("Older runs", overview.next)}
          </nav>
          <FarmLoad {...overview} />
        </>
      )}
    </>
  );
}
