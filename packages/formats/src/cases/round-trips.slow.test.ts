import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Columns } from "@evalfarm/protocol";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { readCases } from "./read-cases.ts";

const folder = mkdtempSync(join(tmpdir(), "evalfarm-formats-"));
afterAll(() => rmSync(folder, { recursive: true }));

function read(extension: string, content: string | Uint8Array, columns: Columns = {}) {
  const path = join(folder, `cases.${extension}`);
  writeFileSync(path, content);
  return readCases(path, columns);
}

const jsonl = (rows: object[]) => rows.map((row) => JSON.stringify(row)).join("\n");
const table = (rows: object[], delimiter: string) =>
  [Object.keys(rows[0]!), ...rows.map(Object.values)]
    .map((cells) => cells.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(delimiter))
    .join("\r\n");

describe("round trips", () => {
  const unit = fc.constantFrom(
    "a",
    "é",
    "請",
    "🧾",
    "1",
    "0",
    ".",
    " ",
    ",",
    ";",
    '"',
    "\\",
    "\t",
    "\n",
    "\r\n",
    "#",
  );
  const text = fc.string({ unit, minLength: 1 });
  const pairs = fc.array(fc.record({ input: text, expected: text }), { minLength: 1, maxLength: 6 });

  test.each([
    ["jsonl", jsonl],
    ["json", (cases: object[]) => JSON.stringify({ cases })],
    [
      "yaml",
      (rows: object[]) => stringify(rows, { defaultStringType: "QUOTE_DOUBLE", doubleQuotedAsJSON: true }),
    ],
    ["csv", (rows: object[]) => table(rows, ",")],
    ["csv", (rows: object[]) => table(rows, ";")],
    ["tsv", (rows: object[]) => table(rows, "\t")],
  ])("%s keeps every character", (extension, write) =>
    fc.assert(
      fc.asyncProperty(pairs, async (generated) => {
        const rows = generated.map((pair, index) => ({ id: `c${index}`, ...pair }));
        expect(await read(extension, write(rows))).toEqual(rows.map((row) => ({ ...row, fields: {} })));
      }),
      { seed: 1 },
    ),
  );

  test("derived ids are distinct and survive reordering", () => {
    const few = fc.constantFrom("a", "b", "c");
    const row = fc.record({ input: few, expected: few, note: few, topic: few }, { requiredKeys: ["input"] });
    const byId = async (rows: object[]) =>
      new Map((await read("jsonl", jsonl(rows))).map((entry) => [entry.id, entry]));
    return fc.assert(
      fc.asyncProperty(fc.array(row, { minLength: 1 }), async (rows) => {
        const forward = await byId(rows);
        expect(forward.size).toBe(rows.length);
        expect(await byId(rows.toReversed())).toEqual(forward);
      }),
      { seed: 2 },
    );
  });
});
