import { type AttemptPreview, SCORE_KEY, isFailure, meanOf } from "../case-index.ts";

type Attempts = readonly AttemptPreview[];

/** Lowest first by a value, and then failures first. Attempts with no value show nothing, unless there are no others. */
function ranked(attempts: Attempts, key: string): Attempts {
  const known = attempts.filter((attempt) => meanOf([attempt], key) !== null);
  const valueOf = (attempt: AttemptPreview): number => meanOf([attempt], key) ?? 0;
  return (known.length > 0 ? known : attempts).toSorted(
    (a, b) => valueOf(a) - valueOf(b) || Number(isFailure(b)) - Number(isFailure(a)),
  );
}

/** Of equals, the first repeat. */
function highest(attempts: Attempts, key: string): AttemptPreview | undefined {
  return ranked(attempts.toReversed(), key).at(-1);
}

/** The repeat that a reader of one column most wants: a failure, and then the lowest score. */
export function worstRepeat(attempts: Attempts): AttemptPreview | undefined {
  const failures = attempts.filter(isFailure);
  return ranked(failures.length > 0 ? failures : attempts, SCORE_KEY)[0];
}

/** The one of `others` that is least like an attempt that is already shown. */
export function contrasting(
  shown: AttemptPreview | undefined,
  others: Attempts,
  key: string,
): AttemptPreview | undefined {
  const gap = (other: AttemptPreview): number => {
    const [from, to] = [meanOf(shown && [shown], key), meanOf([other], key)];
    return from === null || to === null ? -1 : Math.abs(to - from) + Number(other.status !== shown?.status);
  };
  return others.filter((other) => other !== shown).toSorted((a, b) => gap(b) - gap(a))[0];
}

/**
 * The repeats that show how two columns differ: where a value fell, the best of the first and the worst of the second.
 * @param key of the value that the cases are filtered by.
 */
export function tellingRepeats(
  first: Attempts,
  second: Attempts,
  key: string,
): (AttemptPreview | undefined)[] {
  if (first === second) return [worstRepeat(first), contrasting(worstRepeat(first), first, key)];
  const change = (meanOf(second, key) ?? NaN) - (meanOf(first, key) ?? NaN);
  if (change < 0) return [highest(first, key), ranked(second, key)[0]];
  if (change > 0) return [ranked(first, key)[0], highest(second, key)];
  const passRate = (attempts: Attempts): number =>
    attempts.filter(({ status }) => status === "passed").length / attempts.length;
  // Equal scores may still hide a lost pass.
  const lost = passRate(first) - passRate(second);
  return [
    lost > 0 ? highest(first, key) : worstRepeat(first),
    lost < 0 ? highest(second, key) : worstRepeat(second),
  ];
}
