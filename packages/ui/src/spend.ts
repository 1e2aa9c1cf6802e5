import { type RunSpend, SPEND_PARTS, type SpendTotal } from "@evalfarm/protocol";
import { pluralize, dollars, formatCount } from "@evalfarm/util";
import type { Table } from "./report.ts";

function costOf({ cost_usd, estimated_calls, unpriced_calls }: SpendTotal): string {
  if (cost_usd === null) return `unknown (no price for ${pluralize(unpriced_calls, "call")})`;
  return estimated_calls > 0
    ? `${dollars(cost_usd)} (${pluralize(estimated_calls, "call")} estimated)`
    : dollars(cost_usd);
}

/** None where the run had no upstream. */
export function spendTables(spend: RunSpend | null): Table[] {
  if (!spend) return [];
  const row = (name: string, total: SpendTotal): string[] => [
    name,
    ...[total.calls, total.tokens].map(formatCount),
    costOf(total),
  ];
  const parts = SPEND_PARTS.filter((part) => spend.parts[part].calls > 0).map((part) =>
    row(part, spend.parts[part]),
  );
  const total = row(
    spend.budget_usd === null ? "total" : `total, of a budget of $${spend.budget_usd}`,
    spend,
  );
  return [
    { caption: "Model calls", header: ["spent on", "calls", "tokens", "cost"], rows: [...parts, total] },
  ];
}
