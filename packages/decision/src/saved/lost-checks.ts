import type { Case } from "@evalfarm/protocol";
import { truncate, pluralize } from "@evalfarm/util";
import { checkChanges, worstFirst } from "./check-changes.ts";
import type { SavedResult } from "./saved-results.ts";

/** An outage or a broken fixture reads like a worse app, unless someone says so. */
export function lostCheckNotices(cases: readonly Case[], before: SavedResult, after: SavedResult): string[] {
  if (!after.fromSuite) return [];
  const lost = cases
    .flatMap((item) => checkChanges(item, before, after))
    .flatMap(({ kind, ...change }) =>
      kind === "unassessed" || kind === "removed" ? { kind, ...change } : [],
    )
    .sort(worstFirst);
  const [first] = lost;
  if (!first) return [];
  const cause = truncate(first.evidence?.replace(/\s+/g, " ") ?? "it is not in the file", 200, "");
  return [
    `Counted as failed in ${after.name}: ${pluralize(lost.length, "check")} that ${before.name} assessed, now missing, skipped or in error. If the change is not to blame, run it again. The first, in "${first.case_id}": ${cause}`,
  ];
}
