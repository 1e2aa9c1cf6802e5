import type { Overview } from "@evalfarm/protocol";
import { pluralize, formatCount } from "@evalfarm/util";
import { type TableColumn, Badge, ErrorNotice, DataTable, Section } from "@evalfarm/ui/browser";
import type { JSX } from "preact";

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

/** The farm's queue and workers. Local folders have neither. */
export function FarmLoad({ queue, workers }: Overview): JSX.Element {
  return (
    <>
      {queue && <Queue {...queue} />}
      {workers && <Workers workers={workers} />}
    </>
  );
}
