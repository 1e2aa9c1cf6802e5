import { expect, test } from "vitest";
import { scanTable } from "./table-scan.ts";

test("a sheet that is exported down to its last row is within the limits", () => {
  const text = `${"a,".repeat(49)}a\r\n${`${",".repeat(49)}\r\n`.repeat(2 ** 20 - 1)}`;
  expect(scanTable([text], ",", true)).toEqual({ excess: null, filledRows: 1 });
});
