import { ErrorNotice, ReportView, useAsync } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { RunActions } from "./run-actions.tsx";
import { RunState, Spend } from "./run-state.tsx";
import { submittedAt } from "./runs-view.tsx";
import { useRun } from "./use-run.ts";
import { useSession } from "./session.ts";

function Report({ id, isLive }: { id: string; isLive: boolean }): JSX.Element {
  const { api } = useSession();
  const { value: page, error } = useAsync(id, () => api.page(id), isLive);
  return (
    <>
      <ErrorNotice message={error} />
      {page && <ReportView page={page} source={api.sourceOf([{ run: id }])} isLive={isLive} />}
      {!page && !error && <p class="hint">Loading the report.</p>}
    </>
  );
}

export function RunView({ id }: { id: string }): JSX.Element {
  const { value: run, error } = useRun(id, true);
  return (
    <>
      <ErrorNotice message={error} />
      {run && (
        <>
          <div class="facts" role="group" aria-label="Run">
            <RunState run={run} />
            <Spend run={run} />
            <div>
              <span class="id">{id}</span>
              <div class="hint">
                {run.user}, in {run.project}, {submittedAt(run)}
              </div>
            </div>
            <RunActions run={run} />
          </div>
          <Report id={id} isLive={run.status === "running"} />
        </>
      )}
    </>
  );
}
