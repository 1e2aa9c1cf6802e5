import type { Measure } from "@evalfarm/protocol";
import { type Pair, differencesOf } from "../scores/comparison.ts";
import { pairsByName, readMeasure } from "../slices/slice-change.ts";

/** The ids of the cases that a change's `rose` and `fell` count. */
export interface MovedCases {
  /** Null for the score. */
  measure: Pick<Measure, "kind" | "name"> | null;
  rose: string[];
  fell: string[];
}

function bySign(
  ids: readonly string[],
  differences: readonly { value: number }[],
): Omit<MovedCases, "measure"> {
  const withSign = (sign: number): string[] =>
    ids.filter((_, at) => Math.sign(differences[at]?.value ?? 0) === sign);
  return { rose: withSign(1), fell: withSign(-1) };
}

/** For the score, and then for each of `slices`. */
export function movedCases(
  pairs: readonly Pair[],
  slices: readonly Pick<Measure, "kind" | "name">[],
): MovedCases[] {
  const indexes = {
    check: pairsByName(pairs, "check"),
    metric: pairsByName(pairs, "metric"),
    tag: pairsByName(pairs, "tag"),
  };
  const ofSlices = slices.map(({ kind, name }) => {
    const { values, gains } = readMeasure(indexes[kind].get(name) ?? [], { kind, name, direction: "max" });
    return {
      measure: { kind, name },
      ...bySign(
        values.map(({ pair }) => pair.before.id),
        gains,
      ),
    };
  });
  return [
    {
      measure: null,
      ...bySign(
        pairs.map(({ before }) => before.id),
        differencesOf(pairs),
      ),
    },
    ...ofSlices,
  ];
}
