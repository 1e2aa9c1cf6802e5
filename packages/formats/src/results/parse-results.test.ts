import { mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RESULTS_SCHEMA_VERSION, type ResultFormat } from "@evalfarm/protocol";
import { LIMITS, UserError } from "@evalfarm/util";
import { expect, onTestFinished, test } from "vitest";
import { parseResults } from "./parse-results.ts";
import { readResultFile } from "./result-file.ts";

const parse = (text: string, format: ResultFormat = "auto") =>
  parseResults(Buffer.from(text), { name: "out.txt", threshold: 1, format });
const pretty = (json: object) => JSON.stringify(json, null, 2);

const FILES = {
  inspect: pretty({ status: "success", eval: {}, samples: [{ id: 1, scores: { match: { value: "C" } } }] }),
  promptfoo: pretty({ results: { results: [{ success: true }] } }),
  junit:
    '<?xml version="1.0"?>\n<testsuite>\n<testcase name="t"><failure>a\nb</failure></testcase>\n</testsuite>\n',
};

test.each(["inspect", "promptfoo", "junit"] as const)(
  "recognises %s by content, with a BOM and CRLF too",
  async (format) => {
    const results = await parse(FILES[format], format);
    expect(results.format).toBe(format);
    expect(await parse(`\ufeff${FILES[format].replaceAll("\n", "\r\n")}`)).toEqual(results);
  },
);

const IMPORTED = {
  calls: [],
  case_id: "a",
  repeat: 1,
  status: "timed_out",
  checks: {},
  message: "too slow",
  output: "",
  transcript: null,
  duration_ms: 5,
  usage: null,
  cost_usd: null,
  stop_reason: null,
  model: null,
};
const ATTEMPT = {
  ...IMPORTED,
  version: "00",
  measurement: "first",
  variant: "default",
  input: "q",
  stderr: "",
  expected: null,
  split: null,
  group: null,
  suite: null,
};

test.each(["run", "evaluate"])("reads our own file of the %s form", async (form) => {
  const labels = { expected: 0, split: "held_out", group: "g", suite: "regression" };
  const attempts = [ATTEMPT, { ...ATTEMPT, repeat: 2 }, { ...ATTEMPT, case_id: "b", ...labels }];
  expect(await parse(pretty({ schema_version: RESULTS_SCHEMA_VERSION, form, attempts }))).toEqual({
    format: "evalfarm",
    fromSuite: form === "evaluate",
    incomplete: null,
    cases: [
      { id: "a", input: "q", fields: {} },
      { id: "b", input: "q", ...labels, fields: {} },
    ],
    attempts: [IMPORTED, { ...IMPORTED, repeat: 2 }, { ...IMPORTED, case_id: "b" }],
  });
});

test.each([
  ["", "auto", /is empty/],
  ["3 passed", "auto", /not valid JSON/],
  ["[]", "auto", /neither an Inspect log .* nor promptfoo's output/],
  [FILES.junit, "promptfoo", /looks like JUnit XML, but the format is set to "promptfoo"/],
  ['{"schema_version": "evalfarm.loop.v1"}', "auto", /Give a file from the run folder's results\//],
  ['{"schema_version": "evalfarm.results.v9"}', "auto", /release that wrote it/],
  [
    pretty({ schema_version: RESULTS_SCHEMA_VERSION, form: "run", attempts: [] }),
    "auto",
    /`attempts` must not be empty/,
  ],
] as const)("refusal %# names its cause", async (text, format, message) => {
  await expect(parse(text, format)).rejects.toThrow(UserError);
  await expect(parse(text, format)).rejects.toThrow(message);
});

test("a path that is missing, a folder or too large is refused", async () => {
  const folder = mkdtempSync(join(tmpdir(), "eval-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "out.json");
  await expect(readResultFile(path)).rejects.toThrow(/does not exist/);
  await expect(readResultFile(folder)).rejects.toThrow(/is a folder/);
  writeFileSync(path, "{}");
  expect(await readResultFile(path)).toHaveLength(2);
  truncateSync(path, LIMITS.resultFileBytes + 1);
  await expect(readResultFile(path)).rejects.toThrow(/at most 256 MiB/);
});
