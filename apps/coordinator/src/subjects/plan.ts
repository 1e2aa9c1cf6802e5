import type { Variant, Version } from "@evalfarm/protocol";

/** One command of a pass. */
export interface PlannedJob {
  version: Version;
  variant: Variant;
  /** A case's position, or that of a suite's shard. Counts from 0. */
  position: number;
  repeat: number;
}

export interface PassSize {
  versions: readonly Version[];
  variants: readonly Variant[];
  repeats: number;
}

/**
 * The commands of a pass, made as they are drawn. Drift at a provider or a stop at any point treats all alike:
 * every place comes once before any comes twice, its versions and variants come side by side, and they take turns to go first.
 * @param places the cases or shards, walked anew for each repeat.
 */
export async function* interleaved<Place extends { position: number }>(
  { versions, variants, repeats }: PassSize,
  places: () => AsyncIterable<Place> | Iterable<Place>,
): AsyncGenerator<PlannedJob & Place> {
  const rivals = versions.flatMap((version) => variants.map((variant) => ({ version, variant })));
  for (let repeat = 1; repeat <= repeats; repeat++) {
    let lead = repeat - 1;
    for await (const place of places()) {
      const first = lead++ % rivals.length;
      for (const rival of [...rivals.slice(first), ...rivals.slice(0, first)]) {
        yield { repeat, ...place, ...rival };
      }
    }
  }
}
