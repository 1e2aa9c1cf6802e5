// The queries of a stored run whose time grows with its cases. What they take and give must survive structured cloning.
import { type RunSpec, type RunState, upstreamNamesOf } from "@evalfarm/protocol";
import type { Page, RunComparison } from "@evalfarm/ui/pages";
import type * as Dashboard from "../dashboard/stored-view.ts";
import type { Store } from "../store/store.ts";

/** A private farm has no dashboard, and would start more slowly for it. */
const dashboard = (): Promise<typeof Dashboard> => import("../dashboard/stored-view.ts");

const QUERIES = {
  async totals({ calls }: Store, run: string, spec: RunSpec): Promise<Pick<RunState, "spend" | "averages">> {
    const { budget_usd } = spec;
    const spend = upstreamNamesOf(spec).size > 0 ? { ...(await calls.spendOf(run)), budget_usd } : null;
    return { spend, averages: await calls.averagesOf(run) };
  },

  page: async (store: Store, run: string): Promise<Page> => (await dashboard()).storedPage(store, run),

  comparison: async (
    store: Store,
    baseline: Dashboard.StoredSide,
    current: Dashboard.StoredSide,
  ): Promise<RunComparison> => (await dashboard()).storedComparison(store, baseline, current),
};

export type QueryName = keyof typeof QUERIES;
export type QueryArguments<Name extends QueryName> =
  Parameters<(typeof QUERIES)[Name]> extends [Store, ...infer Rest] ? Rest : never;
export type QueryResult<Name extends QueryName> = ReturnType<(typeof QUERIES)[Name]>;

export function runQuery<Name extends QueryName>(
  store: Store,
  name: Name,
  args: QueryArguments<Name>,
): QueryResult<Name> {
  return Reflect.apply(QUERIES[name], null, [store, ...args]) as QueryResult<Name>;
}
