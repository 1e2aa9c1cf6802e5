import type { WatchedRun } from "@evalfarm/protocol";
import type { StoreDatabase } from "./database.ts";

export type Spent = Pick<WatchedRun, "calls" | "spent_usd">;
export type RunFacts = Pick<WatchedRun, "budget_usd" | "refusal" | "variants"> & { recorded: Spent };

/** Picked out in SQL, since a list of runs is polled and their specs and states are large. */
export function factsOf(db: StoreDatabase, id: string): RunFacts | undefined {
  const row = db.row<Omit<RunFacts, "variants" | "recorded"> & Spent & { variants: string }>(
    `SELECT spec ->> 'budget_usd' AS budget_usd, state ->> 'refusal' AS refusal,
     coalesce(state ->> '$.spend.calls', 0) AS calls, state ->> '$.spend.cost_usd' AS spent_usd,
     (SELECT json_group_array(value ->> 'name') FROM json_each(spec, '$.variants')) AS variants FROM runs WHERE id = :id`,
    { id },
  );
  if (!row) return undefined;
  const { budget_usd, refusal, calls, spent_usd, variants } = row;
  return { budget_usd, refusal, recorded: { calls, spent_usd }, variants: JSON.parse(variants) as string[] };
}

/** Without the calls under way, which stand in the ledger at the most that they could cost. */
export function spentSoFar(db: StoreDatabase, run: string): Spent {
  const { calls = 0, spent_usd = null } =
    db.row<Spent>(
      `SELECT count(*) AS calls, iif(count(*) = count(cost_usd), round(total(cost_usd), 10), NULL) AS spent_usd
       FROM calls WHERE run = :run AND NOT open`,
      { run },
    ) ?? {};
  return { calls, spent_usd };
}
