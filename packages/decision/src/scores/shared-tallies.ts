import { type CaseTally, type CheckTally, type MetricTotal, tallyCase } from "./tally.ts";

/** Caps the pool, since nothing is shared if each case has its own scores or check names. */
const [MAX_SUMS, MAX_PER_SUM] = [1000, 8];

function isSameCheck(a: CheckTally, b: CheckTally): boolean {
  return (
    a.passed === b.passed &&
    a.assessed === b.assessed &&
    a.points === b.points &&
    a.credit === b.credit &&
    a.weight === b.weight &&
    a.varied === b.varied &&
    a.scored === b.scored
  );
}

/** Order counts too, since a floating-point sum depends on it. */
function hasSameCounts(a: CaseTally, b: CaseTally): boolean {
  const isOnlyGraded = (a.statuses.passed ?? 0) + (a.statuses.failed ?? 0) === a.attempts;
  if (!isOnlyGraded || a.attempts !== b.attempts || a.moments.squares !== b.moments.squares) return false;
  if (a.statuses.passed !== b.statuses.passed || a.statuses.failed !== b.statuses.failed) return false;
  if (a.checks.size !== b.checks.size) return false;
  const others = b.checks.entries();
  for (const [name, check] of a.checks) {
    const other = others.next().value;
    if (other?.[0] !== name || !isSameCheck(check, other[1])) return false;
  }
  return true;
}

function sharedTotal(own: MetricTotal, known: MetricTotal): MetricTotal {
  const isSame =
    own.sum === known.sum &&
    own.squares === known.squares &&
    own.min === known.min &&
    own.max === known.max &&
    own.reported === known.reported &&
    own.incomplete === known.incomplete &&
    own.varied === known.varied;
  return isSame ? known : own;
}

/**
 * A `tallyCase` whose results share their equal parts. Most cases have the same counts, such as 3 passes of 3, and each
 * statistic's pass over them is bound by the memory that it reads.
 */
export function sharingTallier(): typeof tallyCase {
  const bySum = new Map<number, CaseTally[]>();
  return (item, outcomes) => {
    const tally = tallyCase(item, outcomes);
    const alike = bySum.get(tally.moments.sum);
    const known = alike?.find((other) => hasSameCounts(tally, other));
    if (known) {
      const { spend } = tally;
      tally.statuses = known.statuses;
      tally.moments = known.moments;
      tally.checks = known.checks;
      spend.cost = sharedTotal(spend.cost, known.spend.cost);
      spend.tokens = sharedTotal(spend.tokens, known.spend.tokens);
      // These follow from the checks, and a fraction is an object too.
      tally.score = known.score;
      tally.passRate = known.passRate;
      const { cost, tokens, duration } = known.spend;
      const spentAlike = spend.cost === cost && spend.tokens === tokens && spend.duration === duration;
      if (spentAlike) tally.spend = known.spend;
    } else if (hasSameCounts(tally, tally)) {
      if (alike && alike.length < MAX_PER_SUM) alike.push(tally);
      if (!alike && bySum.size < MAX_SUMS) bySum.set(tally.moments.sum, [tally]);
    }
    return tally;
  };
}
