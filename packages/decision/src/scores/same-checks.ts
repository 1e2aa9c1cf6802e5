import { extraSkips } from "./left-out.ts";
import {
  type CaseTally,
  type CheckTally,
  type Measurement,
  failedCheck,
  matcherIn,
  ratesFrom,
} from "./tally.ts";

/** `edit`: a new version. `rerun`: the same version again, so a newly missing check is an outage and is not penalised. */
type VersionRelation = "edit" | "rerun";

function hasSameChecks(reference: CaseTally, tally: CaseTally): boolean {
  if (reference.checks === tally.checks) return true;
  const names = tally.checks.keys();
  for (const [name, { weight }] of reference.checks) {
    const check = tally.checks.get(name);
    if (names.next().value !== name || check?.weight !== weight || check.assessed === 0) return false;
  }
  return reference.checks.size === tally.checks.size;
}

function rescore(reference: CaseTally, tally: CaseTally, relation: VersionRelation): CaseTally {
  const { attempts, statuses, moments } = tally;
  const newSkips = extraSkips(tally, reference);
  const hasDropped = reference.droppedChecks.length + tally.droppedChecks.length > 0;
  if (newSkips === 0 && !hasDropped && hasSameChecks(reference, tally)) return tally;
  const required = relation === "edit" ? [...reference.checks.keys()] : reference.droppedChecks;
  const lost = required.filter((name) => !tally.checks.has(name));

  const checks = new Map<string, CheckTally>();
  for (const [name, { weight }] of reference.checks) {
    const check = tally.checks.get(name) ?? failedCheck(tally.appFailures);
    const assessed = lost.includes(name) ? attempts : check.assessed + newSkips;
    if (assessed > 0) checks.set(name, { ...check, assessed, weight });
  }
  const isAllLost = lost.length === reference.checks.size && statuses.error === attempts;
  const failures = isAllLost ? attempts : newSkips;
  return {
    ...tally,
    checks,
    droppedChecks: lost,
    ...ratesFrom(checks, tally.appFailures),
    skipped: isAllLost ? 0 : tally.skipped - newSkips,
    statuses: {
      ...statuses,
      failed: (statuses.failed ?? 0) + failures,
      error: (statuses.error ?? 0) - failures,
    },
    moments: { ...moments, count: moments.count + failures },
  };
}

/**
 * Rescores a suite's results on the reference's checks, since edited code can skip or break checks that it would fail,
 * and add ones that it passes. Added checks are ignored; dropped or newly skipped ones count as failed.
 */
export function onSameChecks(
  reference: Measurement,
  later: Measurement,
  relation: VersionRelation,
): Measurement {
  const earlierOf = matcherIn(reference);
  return later.map((tally, at) => {
    const earlier = earlierOf(tally.id, at);
    return earlier?.checks.size ? rescore(earlier, tally, relation) : tally;
  });
}
