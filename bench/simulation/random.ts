import { seedFrom } from "@evalfarm/decision";
import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";

/** A seeded random number generator. */
export class Random {
  readonly #generator: ReturnType<typeof xoroshiro128plus>;

  constructor(...seed: readonly (string | number)[]) {
    this.#generator = xoroshiro128plus(seedFrom(...seed));
    // Skip ahead, since the generator's first outputs are correlated with the seed.
    this.#generator.jump();
  }

  uniform(): number {
    return uniformFloat64(this.#generator);
  }

  /** A whole number from 0 to `count` − 1. */
  below(count: number): number {
    return Math.floor(this.uniform() * count);
  }

  normal(mean: number, deviation: number): number {
    const radius = Math.sqrt(-2 * Math.log(1 - this.uniform()));
    return mean + deviation * radius * Math.cos(2 * Math.PI * this.uniform());
  }
}
