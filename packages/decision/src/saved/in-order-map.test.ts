import fc from "fast-check";
import { expect, test } from "vitest";
import { InOrderMap } from "./in-order-map.ts";

test("gives what a Map gives, in any order of look-ups", () => {
  const key = fc.nat(30).map(String);
  fc.assert(
    fc.property(fc.uniqueArray(key, { maxLength: 25, size: "max" }), fc.array(key), (keys, others) => {
      const plain = new Map(keys.map((own, at) => [own, at]));
      const map = new InOrderMap(keys, [...plain.values()]);
      const asked = [...keys, ...others, ...keys];
      expect(asked.map((own) => map.get(own))).toEqual(asked.map((own) => plain.get(own)));
      expect([...map]).toEqual([...plain]);
    }),
    { seed: 1 },
  );
});
