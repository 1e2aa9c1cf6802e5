// Climbs with an endless supply of proposals, which `max_attempts` paces.
import { type Ending, meanOf } from "./climb.ts";
import { type Row, quality } from "./scenarios.ts";
import { TOPIC_PROPOSERS, topicRate, withTopics } from "./topics.ts";

export const SEARCH_CASES = 120;
export const MAX_USELESS_ATTEMPTS = 30;

export function searchRows(maxAttempts: number): Row[] {
  return Object.entries(TOPIC_PROPOSERS).map(([name, edit]) =>
    quality(`edits that ${name}`, SEARCH_CASES, edit, { setup: withTopics, maxAttempts }),
  );
}

/** The change of the pass rate on new cases that the user gets: none without a merge. */
export function trueGain({ merged, baseline, kept }: Ending): number {
  return merged ? topicRate(kept) - topicRate(baseline) : 0;
}

/** The mean of the reported gain less the true one, over the climbs that merge. */
export function reportingError(
  endings: readonly Ending[],
  gainOf: (ending: Ending) => number = trueGain,
): number {
  return meanOf(
    endings.filter(({ merged }) => merged),
    (ending) => (ending.reported ?? 0) - gainOf(ending),
  );
}
