import fc from "fast-check";
import { expect, test } from "vitest";
import { RecordLine, recordsIn } from "./record-lines.ts";

test("a line gives back its records, whichever keys and values they share", () => {
  const value = fc.constantFrom<unknown>(undefined, null, 0, 3, "", "text", ["a"], [], { b: 1 });
  const part = fc.dictionary(fc.constantFrom("a", "b"), value);
  fc.assert(
    fc.property(fc.array(fc.tuple(part, part), { maxLength: 30, size: "max" }), (records) => {
      const line = new RecordLine();
      for (const parts of records) line.add(parts);
      const merged = records.map((parts) => Object.assign({}, ...JSON.parse(JSON.stringify(parts))));
      expect(recordsIn(line.toString())).toEqual(merged);
    }),
    { seed: 1 },
  );
});

test("a value that repeats is written once, also past the 32nd key", () => {
  const record = Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`k${n}`, `value ${n}`]));
  const line = new RecordLine();
  const records = [record, { ...record, k40: "other" }];
  for (const one of records) line.add([one]);
  expect(line.toString().match(/value 49/g)).toHaveLength(1);
  expect(recordsIn(line.toString())).toEqual(records);
});
