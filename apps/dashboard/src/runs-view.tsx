import type { WatchedRun } from "@evalfarm/protocol";
import { DataTable, Link } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { RunActions } from "./run-actions.tsx";
import { RunState, Spend, shortId } from "./run-state.tsx";
import { TOP_ID } from "./session.ts";

export function submittedAt({ created_at }: WatchedRun): string {
  return new Date(created_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function RunsView({ runs }: { runs: readonly WatchedRun[] }): JSX.Element {
  const [ticked, setTicked] = useState<string[]>([]);
  if (runs.length === 0) return <p>There are no runs yet. Submit one with "evalfarm sweep --farm".</p>;
  const [newer, older] = runs.filter(({ id }) => ticked.includes(id));
  const toggle = (id: string): void =>
    setTicked(ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked.slice(-1), id]);
  const tick = ({ id, status, command }: WatchedRun): JSX.Element | false =>
    status === "complete" &&
    command !== "judge-run" && (
      <label>
        <input
          type="checkbox"
          aria-label={`Compare ${shortId(id)}`}
          checked={ticked.includes(id)}
          onChange={() => toggle(id)}
        />{" "}
        Compare
      </label>
    );
  return (
    <>
      <p class="hint" role="status">
        {newer && older ? (
          <Link to={{ run: newer.id, baseline: older.id }} at={TOP_ID}>
            Compare {shortId(newer.id)} with {shortId(older.id)}
          </Link>
        ) : (
          "Tick two complete runs to compare them."
        )}
      </p>
      <DataTable
        name="Runs"
        noun="runs"
        rows={runs}
        keyOf={({ id }) => id}
        columns={[
          {
            name: "Run",
            cell: ({ id, command, name, folder }) => (
              <>
                <Link to={{ run: id }} at={TOP_ID} class="id">
                  {shortId(id)}
                </Link>
                <div class="hint">
                  {command} {name} {folder}
                </div>
              </>
            ),
          },
          { name: "Status", kind: "prose", cell: (run) => <RunState run={run} /> },
          { name: "Spend", cell: (run) => <Spend run={run} /> },
          {
            name: "Submitted",
            cell: (run) => (
              <>
                {run.user}, in {run.project}
                <div class="hint">{submittedAt(run)}</div>
              </>
            ),
          },
          { name: "Actions", kind: "prose", cell: (run) => tick(run) || <RunActions run={run} /> },
        ]}
      />
    </>
  );
}
