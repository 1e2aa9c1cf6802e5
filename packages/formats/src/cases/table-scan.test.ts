import { PARSED_BYTES } from "@evalfarm/util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { scanTable } from "./table-scan.ts";

test("a table is refused exactly at its limits, whatever its cells contain", () => {
  const cell = fc.string({ unit: fc.constantFrom(...'",;\r\na'.split("")) });
  const table = fc.array(fc.array(cell, { minLength: 2 }), { minLength: 1 });
  const property = fc.property(table, fc.constantFrom("\n", "\r\n", "\r"), (rows, ending) => {
    const text = rows
      .map((row) => row.map((each) => `"${each.replaceAll('"', '""')}"`).join() + ending)
      .join("");
    const entries = Math.max(...rows.map(({ length }) => length));
    // A cell of nothing but quotes is missed, which only leaves the refusal to the reader.
    const filled = rows.filter((row) => /[^\s"]/.test(row.join("")));
    const parsedBytes =
      PARSED_BYTES.container * rows.length + PARSED_BYTES.value * (filled.flat().length - filled.length);
    expect(scanTable([text], ",", true, { entries, parsedBytes }).excess).toBeNull();
    expect(scanTable([text], ",", true, { entries: entries - 1, parsedBytes }).excess).toBe("wide");
    expect(scanTable([text], ",", true, { entries, parsedBytes: parsedBytes - 1 }).excess).toBe("large");
    expect(scanTable([text], ",", true).filledRows).toBe(filled.length);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("where a quote is text, it hides no cells", () => {
  expect(scanTable(['5" nail\t\t\t'], "\t", false, { entries: 3, parsedBytes: Infinity }).excess).toBe(
    "wide",
  );
});
