import { type RunSpend, SPEND_PARTS, type SpendTotal } from "@evalfarm/protocol";
import { pluralize, dollars, formatCount } from "@evalfarm/util";
import { tableOf, type Table } from "./report.ts";

function costOf({ cost_usd, estimated_calls, unpriced_calls }: SpendTotal): string {
  if (cost_usd === null) return `unknown (no price for ${pluralize(unpriced_calls, "call")})`;
  return estimated_calls > 0
    ? `${dollars(cost_usd)} (${pluralize(estimated_calls, "call")} estimated)`
    : dollars(cost_usd);
}

/** Empty if the run had no upstream. */
export function spendTables(spend: RunSpend | null): Table[] {
  if (!spend) return [];
  const parts = SPEND_PARTS.flatMap((name) => {
    const part = spend.parts[name];
    return part?.calls ? { ...part, name } : [];
  });
  const totalName = spend.budget_usd === null ? "total" : `total, of a budget of $${spend.budget_usd}`;
  const table = tableOf("Model calls", [...parts, { ...spend, name: totalName }], {
    "spent on": ({ name }) => name,
    calls: ({ calls }) => formatCount(calls),
    tokens: ({ tokens }) => formatCount(tokens),
    cost: costOf,
  });
  return [table];
}
