import type { Attempt } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { stringify } from "csv-stringify/sync";
import { readAttempts } from "../traces.ts";
import { failureReasons } from "./failure-reasons.ts";

const COLUMNS: Readonly<Record<string, (attempt: Attempt) => string | number | null | undefined>> = {
  version: ({ version }) => version,
  measurement: ({ measurement }) => measurement,
  variant: ({ variant }) => variant,
  case_id: ({ case_id }) => case_id,
  repeat: ({ repeat }) => repeat,
  split: ({ split }) => split,
  status: ({ status }) => status,
  passed: ({ status }) => (status === "error" ? null : Number(status === "passed")),
  input: ({ input }) => asText(input),
  expected: ({ expected }) => (expected === null ? null : asText(expected)),
  output: ({ output }) => output,
  reason: failureReasons,
  duration_ms: ({ duration_ms }) => duration_ms,
  input_tokens: ({ usage }) => usage?.["input_tokens"],
  output_tokens: ({ usage }) => usage?.["output_tokens"],
  cost_usd: ({ cost_usd }) => cost_usd,
  stop_reason: ({ stop_reason }) => stop_reason,
};

/** Every text is quoted, so that a spreadsheet which splits at semicolons finds no formula inside one. */
const OPTIONS = { escape_formulas: true, quoted_string: true, record_delimiter: "windows" } as const;

/** A row for each attempt. Without the byte order mark, Excel does not read UTF-8. */
export async function* csvOf(folder: string): AsyncGenerator<string> {
  yield stringify([Object.keys(COLUMNS)], { bom: true, record_delimiter: OPTIONS.record_delimiter });
  const cells = Object.values(COLUMNS);
  for await (const { attempt } of readAttempts(folder)) {
    yield stringify([cells.map((cell) => cell(attempt))], OPTIONS);
  }
}
