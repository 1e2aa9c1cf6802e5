import type { WatchedRun } from "@evalfarm/protocol";
import { ErrorNotice, Link, ReportView, useAsync, useTitle } from "@evalfarm/ui/browser";
import type { Page } from "@evalfarm/ui/pages";
import type { JSX } from "preact";
import { RunActions } from "./run-actions.tsx";
import { Commit, RunName, RunState, Spend, Submitted, shortId } from "./run-facts.tsx";
import { isComparable } from "./runs-table.tsx";
import { useRun } from "./use-run.ts";
import { TOP_ID, useSession } from "./session.ts";

function Report({ run: { id, status, revision } }: { run: WatchedRun }): JSX.Element {
  const { api } = useSession();
  const isLive = status === "running";
  // A running report is polled. A stopped one changes only if a resume came and went between two polls.
  const version = isLive ? "" : String(revision);
  const { value: page, error } = useAsync<Page>(id, (show) => api.page(id, show), isLive, version);
  return (
    <>
      <ErrorNotice message={error} />
      {page && (
        <ReportView page={page} source={api.sourceOf([{ run: id }])} isLive={isLive} version={version} />
      )}
      {!page && !error && <p class="hint">Loading the report.</p>}
    </>
  );
}

export function RunView({ id }: { id: string }): JSX.Element {
  const { value: run, error } = useRun(id);
  useTitle(`${run?.name ?? "Run"} ${shortId(id)} · evalfarm`);
  return (
    <>
      <ErrorNotice message={error} />
      {run && (
        <>
          <div class="facts card" role="group" aria-label="Run">
            <RunName run={run} />
            <Commit run={run} />
            <RunState run={run} />
            <Spend run={run} />
            <Submitted run={run} />
            <div class="actions">
              <Link to={{ name: run.name }} at={TOP_ID} class="button">
                History
              </Link>
              {isComparable(run) && (
                <Link to={{ name: run.name, pick: run.id }} at={TOP_ID} class="button">
                  Compare with…
                </Link>
              )}
              <RunActions run={run} />
            </div>
          </div>
          <Report key={run.id} run={run} />
        </>
      )}
    </>
  );
}
