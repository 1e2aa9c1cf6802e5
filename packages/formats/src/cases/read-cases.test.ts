import { mkdirSync, mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Columns } from "@evalfarm/protocol";
import { LIMITS, UserError } from "@evalfarm/util";
import { afterAll, expect, test } from "vitest";
import { PIECE_BYTES } from "../text-file.ts";
import { readCases, readRawCases } from "./read-cases.ts";

const folder = mkdtempSync(join(tmpdir(), "evalfarm-formats-"));
afterAll(() => rmSync(folder, { recursive: true }));

function read(extension: string, content: string | Uint8Array, columns: Columns = {}) {
  const path = join(folder, `cases.${extension}`);
  writeFileSync(path, content);
  return readCases(path, columns);
}

const jsonl = (rows: object[]) => rows.map((row) => JSON.stringify(row)).join("\n");

test.each([
  ["a BOM and CRLF", "\ufeffid,input,expected\r\n1,a b,x\r\n"],
  ["semicolons", "id;input;expected\n1;a b;x\n"],
  ["a sep= line", "sep=;\nid;input;expected\n1;a b;x\n"],
  ["blank and empty rows", "\nid,input,expected\n,,\n1,a b,x\n\n"],
  ["trailing empty columns", "id,input,expected,,\n1,a b,x,,\n"],
  ["padded and re-cased headers", " ID ,Input ,EXPECTED\n1,a b,x\n"],
  ["a space after each comma", 'id, input, expected\n1, "a b", x\n'],
  ["title rows", "Cases for March,,\n\nid,input,expected\n1,a b,x\n"],
  ["an unnamed column of row numbers", ",id,input,expected\n0,1,a b,x\n"],
])("a CSV with %s gives the same case", async (_, content) => {
  expect(await read("csv", content)).toEqual([{ id: "1", input: "a b", expected: "x", fields: {} }]);
});

test("renamed and unknown columns reach `fields`", async () => {
  const row = { task_id: 7, prompt: "p", topics: ["t"], test: "assert True" };
  expect(await read("jsonl", jsonl([row]), { id: "task_id", input: "prompt", tags: "topics" })).toEqual([
    { id: "7", input: "p", fields: { ...row, tags: ["t"] } },
  ]);
});

test("cells become typed fields, and empty ones are absent", async () => {
  const content =
    "id,input,expected,Held out,split,timeout_seconds\na,x,,TRUE,,1.5\nb,y,,no,,\nc,,z,,Sealed,";
  expect(await read("csv", content)).toEqual([
    { id: "a", input: "x", split: "held_out", timeout_seconds: 1.5, fields: {} },
    { id: "b", input: "y", split: "tuning", fields: {} },
    { id: "c", input: "", expected: "z", split: "sealed", fields: {} },
  ]);
});

test.each([
  [
    "jsonl",
    '{"id": 9007199254740993, "input": 1.10, "expected": 2.5, "tolerance": 1e-6, "user": 12345678901234567890}',
  ],
  [
    "yaml",
    "- {id: 9007199254740993, input: 1.10, expected: 2.5, tolerance: 1e-6, user: 12345678901234567890}",
  ],
])("%s numbers keep a spelling that matters", async (extension, content) => {
  expect(await read(extension, content)).toEqual([
    {
      id: "9007199254740993",
      input: "1.10",
      expected: 2.5,
      fields: { tolerance: 1e-6, user: "12345678901234567890" },
    },
  ]);
});

test("YAML keeps leading zeros and a capital True, and merges anchors", async () => {
  expect(
    await read("yml", "base: &base {check: exact}\ncases:\n- {<<: *base, id: 007, input: x, expected: True}"),
  ).toEqual([{ id: "007", input: "x", expected: "True", check: "exact", fields: {} }]);
});

test.each([
  ['"Stop," she said', '"Stop," she said'],
  ['a 5" nail', 'a 5" nail'],
  ['"a 5"" nail"', 'a 5" nail'],
  ['"""yes"""', '"yes"'],
])("the TSV cell %s is read as %s", async (cell, input) => {
  expect(await read("tsv", `input\texpected\n${cell}\tx\n`)).toMatchObject([{ input }]);
});

const aliasBomb = Array.from(
  { length: 20 },
  (_, level) =>
    `a${level}: &a${level} [${Array(9)
      .fill(level === 0 ? "x" : `*a${level - 1}`)
      .join(", ")}]`,
).join("\n");

test.each<[string, string | Uint8Array, RegExp, Columns?]>([
  ["csv", 'id,input\r\na,"x\r\ny"\r\n\r\na,z', /line 2 and line 5 have the same id, "a"/],
  ["yaml", "- {id: 1, input: x}\n- {id: '1', input: y}", /line 1 and line 2 have the same id/],
  ["csv", "text;label\na;b", /no `input` column.*"text", "label".*\[columns\]/],
  ["csv", "input,label\na,b", /no column "answer".*`expected`/, { expected: "answer" }],
  ["csv", "input,x,x\na,b,c", /two columns named `x`/],
  ["csv", "input,Input\na,b", /both "input" and "Input"/],
  ["csv", "input,expected\na,b,c", /line 2 has 3 cells/],
  ["csv", "input,expected\na", /line 2 has 1 cell/],
  ["csv", "input,expected\na,b\ninput,expected", /line 3 repeats the header/],
  ["csv", "id,input,expected\n1,a,b\nTotal,,", /line 3: the case has no `input`/],
  ["csv", "text,kind\na,input\nb,c", /line 2 looks like the header/],
  ["csv", 'input,expected\na,b\n"c,d\ne,f', /line 3 has a stray or unclosed quote/],
  ["tsv", 'input\texpected\n"yes"\tx', /line 2: the quotes around "yes"/],
  ["csv", "input,split\na,train", /line 2: `split` must be "tuning" or .*"train"/],
  ["csv", "input,split,held_out\na,tuning,true", /`split` is tuning, but `held_out` is true/],
  ["csv", "input,expected\n", /has no cases/],
  ["csv", Buffer.from("input\nOù", "latin1"), /Save it as UTF-8/],
  ["jsonl", '{"input": "a"}\n{"input": ', /line 2 is not valid JSON/],
  ["jsonl", '"a"', /line 1 is not an object/],
  ["jsonl", '{"input": "a", "files": ["x"]}', /`files`/],
  ["json", '{"tests": []}', /no list of cases/],
  ["json", `[{"input": ${"[".repeat(5000)}${"]".repeat(5000)}}]`, /at most 100 deep/],
  ["yaml", "- input: !help me", /line 1 is not valid YAML/],
  ["yaml", `${aliasBomb}\ncases: [{input: *a19}]`, /fewer aliases/],
  ["xlsx", "", /ends in .jsonl/],
])(
  "a bad .%s file is refused with its name and the cause (%#)",
  async (extension, content, message, columns) => {
    const refused = read(extension, content, columns);
    await expect(refused).rejects.toThrow(UserError);
    await expect(refused).rejects.toThrow(`cases.${extension}`);
    await expect(refused).rejects.toThrow(message);
  },
);

test("a missing file, a folder and an oversized file are refused", async () => {
  mkdirSync(join(folder, "folder.csv"));
  writeFileSync(join(folder, "huge.csv"), "");
  truncateSync(join(folder, "huge.csv"), LIMITS.caseFileBytes + 1);
  await expect(readCases(join(folder, "missing.csv"), {})).rejects.toThrow(/does not exist/);
  await expect(readCases(join(folder, "folder.csv"), {})).rejects.toThrow(/is a folder/);
  await expect(readCases(join(folder, "huge.csv"), {})).rejects.toThrow(/at most 256 MiB/);
});

test("fields are in the order of the file's columns, and rows may each have their own", async () => {
  const own = Array.from({ length: 5000 }, (_, index) => ({ input: index, [`k${index}`]: 1 }));
  const cases = await read("jsonl", jsonl([{ input: "a", x: 1, y: 2 }, { y: 3, input: "b", x: 4 }, ...own]));
  expect(JSON.stringify([cases[1]?.fields, cases.at(-1)?.fields])).toBe('[{"x":4,"y":3},{"k4999":1}]');
});

test.each([
  ["c\n", "line 8 has 1 cell"],
  ['c,"d\n\n\n', "line 8 has a stray or unclosed quote"],
])("empty lines count towards the line of %j", async (last, refusal) => {
  await expect(read("csv", `\ninput,expected\n\n"a\n\n",b\n\n${last}`)).rejects.toThrow(refusal);
});

test.each(["\n", "\r\n", "\r"])("a file with %j is read alike wherever its pieces end", async (end) => {
  const inputs = Array.from({ length: 3000 }, (_, n) => `${"é😀".repeat(n % 13)} "${n}"${end}${end}more`);
  inputs[1500] = `long${end}`.repeat(PIECE_BYTES / 2);
  const files = {
    csv: ["input", ...inputs.map((input) => `"${input.replaceAll('"', '""')}"`), ""].join(end),
    jsonl: [...inputs.map((input) => JSON.stringify({ input })), ""].join(end + end),
  };
  for (const [extension, text] of Object.entries(files)) {
    expect((await read(extension, text)).map(({ input }) => input)).toEqual(inputs);
    await expect(read(extension, `${text}"open${end}`)).rejects.toThrow(`line ${text.split(end).length} `);
  }
});

test("duplicates are found however far apart they are", async () => {
  const rows = Array.from({ length: 5000 }, (_, n) => ({ input: `question ${n}` }));
  const ids = (await read("jsonl", jsonl([...rows, { input: "question 0" }]))).map(({ id }) => id);
  expect(ids.filter((id) => id.includes("-"))).toEqual([`${ids[0]}-2`]);
  const named = { id: ids[0], input: "named" };
  await expect(read("jsonl", jsonl([...rows, named, ...rows, named]))).rejects.toThrow(
    "line 5001 and line 10002 have the same id",
  );
});

test("a file that changes between two passes is refused", async () => {
  const path = join(folder, "changing.jsonl");
  writeFileSync(path, jsonl([{ input: "a" }]));
  const { rows } = await readRawCases(path, {});
  writeFileSync(path, jsonl([{ input: "a", expected: "b" }]));
  expect(() => [...rows]).toThrow("changed while it was being read");
});
