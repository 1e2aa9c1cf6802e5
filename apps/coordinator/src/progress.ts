import type { Progress } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";

export function isUnfinished({ done, total }: Progress): boolean {
  return done < total;
}

/** One bar for passes that run side by side, as a climb's candidates do. */
export function jointProgress(passes: readonly Progress[]): Progress | null {
  const open = passes.filter(isUnfinished);
  const [first = passes.at(-1) ?? null] = open;
  if (!first || open.length < 2) return first;
  const all = (key: "total" | "done" | "reused"): number => sum(open, (pass) => pass[key]);
  const label = `${first.label}, and ${open.length - 1} more`;
  return { label, total: all("total"), done: all("done"), reused: all("reused") };
}
