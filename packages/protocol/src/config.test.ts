import fc from "fast-check";
import { expect, test } from "vitest";
import { sizeSchema } from "./config.ts";

test("a size means the same in each spelling of its unit", () => {
  const spelling = fc.tuple(fc.constantFrom("", " "), fc.constantFrom("", "b", "B", "iB", "i"), fc.boolean());
  const property = fc.property(
    fc.nat(40_000),
    fc.nat(2),
    spelling,
    (quarters, unit, [space, suffix, isUpper]) => {
      const letter = (isUpper ? "KMG" : "kmg")[unit];
      expect(sizeSchema.parse(`${quarters / 4}${space}${letter}${suffix}`)).toBe(
        256 * quarters * 1024 ** unit,
      );
      expect(sizeSchema.safeParse(`${quarters / 4}${letter}${letter}`).success).toBe(false);
    },
  );
  fc.assert(property, { seed: 1 });
});
