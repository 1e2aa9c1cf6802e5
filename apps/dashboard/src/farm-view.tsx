import type { Overview } from "@evalfarm/protocol";
import { pluralize, formatCount } from "@evalfarm/util";
import { type TableColumn, Badge, ErrorNotice, DataTable, Section, useAsync } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { RunsView } from "./runs-view.tsx";
import { useSession } from "./session.ts";

/** How many runs are listed, after each click on "Show older runs". The last is the API's maximum. */
const RUN_LIMITS = [25, 250, 10_000];

function Queue({
  waiting,
  running,
  unplaceable,
  slots,
  has_redis,
}: NonNullable<Overview["queue"]>): JSX.Element {
  const kinds = Object.entries(waiting).filter(([, count]) => count > 0);
  const total = kinds.reduce((sum, [, count]) => sum + count, 0);
  return (
    <Section title="Queue">
      <ErrorNotice message={has_redis ? null : "The coordinator cannot reach Redis, so no job starts."} />
      <p>
        {pluralize(running, "job")} running in {pluralize(slots, "slot")}, and {formatCount(total)} waiting
        {total > 0 && ` (${kinds.map(([kind, count]) => `${kind}: ${count}`).join(", ")})`}.
        {unplaceable > 0 && ` No worker can take ${formatCount(unplaceable)} of them.`}
      </p>
    </Section>
  );
}

type WorkerRow = NonNullable<Overview["workers"]>[number];

const WORKER_COLUMNS: readonly TableColumn<WorkerRow>[] = [
  { name: "Worker", cell: ({ name }) => name },
  {
    name: "State",
    cell: ({ state }) => <Badge tone={state === "ready" ? "good" : "warning"}>{state}</Badge>,
  },
  { name: "Driver", cell: ({ driver }) => driver ?? "none" },
  { name: "Jobs", kind: "figure", cell: ({ jobs }) => jobs },
  { name: "Slots", kind: "figure", cell: ({ slots }) => slots },
];

function Workers({ workers }: { workers: WorkerRow[] }): JSX.Element {
  return (
    <Section title="Workers">
      {workers.length === 0 ? (
        <p class="notice warning">No worker is connected. Start one with "evalfarm worker".</p>
      ) : (
        <DataTable name="Workers" noun="workers" rows={workers} columns={WORKER_COLUMNS} />
      )}
    </Section>
  );
}

export function FarmView(): JSX.Element {
  const { api } = useSession();
  const [[limit, ...larger], setLimits] = useState(RUN_LIMITS);
  const { value, error } = useAsync(String(limit), () => api.overview({ limit }), true);
  return (
    <>
      <h1>Runs</h1>
      <ErrorNotice message={error} />
      {value && (
        <>
          <RunsView runs={value.runs} />
          {value.runs.length === limit && larger.length > 0 && (
            <p>
              <button type="button" onClick={() => setLimits(larger)}>
                Show older runs
              </button>
            </p>
          )}
          {value.queue && <Queue {...value.queue} />}
          {value.workers && <Workers workers={value.workers} />}
        </>
      )}
    </>
  );
}
