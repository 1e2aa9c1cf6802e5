import type { WatchedRun } from "@evalfarm/protocol";
import { DataTable, Link, useHashParams } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { RunActions } from "./run-actions.tsx";
import { Commit, RunName, RunState, Score, Spend, Submitted, hasSpend, shortId } from "./run-facts.tsx";
import { TOP_ID } from "./session.ts";

export function isComparable({ command }: WatchedRun): boolean {
  return command !== "judge-run";
}

/** The first click picks a run, and the second opens the comparison, with the older run as its baseline. */
function CompareLink({ run, picked }: { run: WatchedRun; picked: WatchedRun | undefined }): JSX.Element {
  const params = useHashParams();
  const { pick = run.id } = params;
  const isPicked = params.pick === run.id;
  const [baseline, current] = picked && picked.created_at > run.created_at ? [run.id, pick] : [pick, run.id];
  if (pick !== run.id) {
    const label = `Compare ${shortId(run.id)} with ${shortId(pick)}`;
    return (
      <Link to={{ run: current, baseline }} at={TOP_ID} class="button primary" label={label}>
        Compare
      </Link>
    );
  }
  const text = isPicked ? "Picked" : "Compare";
  return (
    <Link
      to={{ ...params, pick: isPicked ? undefined : run.id }}
      replaces
      class="button"
      label={`${text} ${shortId(run.id)}`}
    >
      {text}
    </Link>
  );
}

interface RunsTableProps {
  runs: readonly WatchedRun[];
  /** The run that the URL's `pick` names. */
  picked: WatchedRun | undefined;
}

export function RunsTable({ runs, picked }: RunsTableProps): JSX.Element {
  return (
    <DataTable
      name="Runs"
      noun="runs"
      rows={runs}
      keyOf={({ id }) => id}
      columns={[
        { name: "Run", cell: (run) => <RunName run={run} /> },
        { name: "Commit", cell: (run) => <Commit run={run} /> },
        { name: "Score", cell: (run) => <Score run={run} /> },
        { name: "Status", cell: (run) => <RunState run={run} /> },
        runs.some(hasSpend) && { name: "Spend", cell: (run) => <Spend run={run} /> },
        { name: "Submitted", cell: (run) => <Submitted run={run} /> },
        {
          name: "Actions",
          cell: (run) => (
            <div class="actions">
              <RunActions run={run} />
              {isComparable(run) && <CompareLink run={run} picked={picked} />}
            </div>
          ),
        },
      ]}
    />
  );
}
