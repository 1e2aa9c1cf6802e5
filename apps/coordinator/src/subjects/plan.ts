import type { Variant, Version } from "@evalfarm/protocol";

/** One run of the subject's command within a pass. */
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

/** Each version on each of its variants. */
export function armsOf(
  versions: PassSize["versions"],
  variants: PassSize["variants"],
): Pick<PlannedJob, "version" | "variant">[] {
  return versions.flatMap((version) =>
    variants
      .filter(({ name }) => name === (version.variant ?? name))
      .map((variant) => ({ version, variant })),
  );
}

/**
 * Generates a pass's jobs lazily, in an order that keeps provider drift or an early stop from favouring any version or
 * variant: every case runs once before any runs twice, its versions and variants run side by side, and they rotate in
 * going first.
 * @param positions the cases or shards, iterated again for each repeat.
 */
export async function* interleaved<Position extends { position: number }>(
  { versions, variants, repeats }: PassSize,
  positions: () => AsyncIterable<Position> | Iterable<Position>,
): AsyncGenerator<PlannedJob & Position> {
  const arms = armsOf(versions, variants);
  for (let repeat = 1; repeat <= repeats; repeat++) {
    let lead = repeat - 1;
    for await (const position of positions()) {
      const first = lead++ % arms.length;
      for (const arm of [...arms.slice(first), ...arms.slice(0, first)]) {
        yield { repeat, ...position, ...arm };
      }
    }
  }
}
