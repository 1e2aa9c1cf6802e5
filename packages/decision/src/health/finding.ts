import type { Finding } from "@evalfarm/protocol";
import { truncate } from "@evalfarm/util";

const MAX_CASES = 20;
/** How many runs, checks or labels a message names before it counts the rest. */
export const MAX_NAMED = 5;

/** Without sorting them all, since a finding may be about every case. */
function firstSorted(ids: Iterable<string>): string[] {
  let first: string[] = [];
  for (const id of ids) {
    const last = first[MAX_CASES - 1];
    if ((last !== undefined && id >= last) || first.includes(id)) continue;
    first = [...first, id].sort().slice(0, MAX_CASES);
  }
  return first;
}

export function finding(
  id: Finding["id"],
  severity: Finding["severity"],
  message: string,
  cases: Iterable<string> = [],
): Finding {
  return { id, severity, message, cases: firstSorted(cases) };
}

export function warningsFirst(findings: readonly Finding[]): Finding[] {
  return findings.toSorted((a, b) => Number(b.severity === "warning") - Number(a.severity === "warning"));
}

/** Shortens text to one line of about `maxLength`. Cuts the middle, since a cause tends to come first and its fix last. */
export function excerpt(text: string, maxLength: number): string {
  const end = text.slice(-maxLength / 2).replace(/^[\udc00-\udfff]/, "");
  const short = text.length > maxLength ? truncate(text, maxLength / 2, ` … ${end}`) : text;
  return short.trim().split(/\s+/).join(" ");
}

export function quoted(text: string): string {
  return `"${excerpt(text, 80)}"`;
}
