import fc from "fast-check";
import { expect, test } from "vitest";
import { listIn } from "./cases.ts";

test("a field lists the same things as a list, as JSON and as delimited text", () => {
  const names = fc.array(fc.stringMatching(/^[a-z"\\][a-z "\\[\]]*[a-z]$/));
  const property = fc.property(names, fc.constantFrom(",", "; ", " | ", "\r\n"), (list, separator) => {
    for (const tags of [list, JSON.stringify(list), list.join(separator)]) {
      expect(listIn({ fields: { tags } }, "tags")).toEqual(list);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
