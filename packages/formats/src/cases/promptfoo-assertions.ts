import { type Json, type UserError, asText, isRecord } from "@evalfarm/util";
import type { CaseDraft, RawCase } from "./rows.ts";

type Assertion = Record<string, unknown>;
type Grading = Pick<CaseDraft, "check" | "expected">;

/** promptfoo's types, and families of them. It reads any other start of a cell as text to be equal to. */
const TYPES = [
  /i?contains(?:-\w+)?|equals|regex|starts-with|grade|llm-rubric|fn|eval|javascript|python|ruby|webhook/,
  /is-(?:json|html|xml|sql|refusal|valid-[\w-]+)|(?:model-graded|context|trace|rouge)-[\w-]+|trajectory|\w+-relevance/,
  /similar|classifier|cost|latency|levenshtein|perplexity(?:-score)?|bleu|gleu|meteor|factuality|g-eval/,
  /finish-reason|guardrails|moderation|word-count|tool-call-f1|skill-used|select-best|max-score/,
].map(({ source }) => source);
const CELL = new RegExp(`^((?:not-)?(?:${TYPES.join("|")}))(?:\\(([\\d.]+)\\))?(?::(.*))?$`, "s");
const ASSERTION_COLUMN = /^__expected\d*$/i;

function escaped(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** An entry of a list that is written as text: in double quotes, or up to a comma. */
const ENTRY = /"((?:[^"\\]|\\.|"")*)"|[^,\s][^,]*/gs;

function patternsOf(value: Json, flags = ""): string[] {
  const entries = Array.isArray(value)
    ? value.map(asText)
    : [...asText(value).matchAll(ENTRY)].map(
        ([plain, quoted]) => quoted?.replace(/\\(["\\])|"(")/g, "$1$2") ?? plain.trim(),
      );
  return entries.filter(Boolean).map((entry) => flags + escaped(entry));
}

function anyOf(value: Json, flags = ""): string {
  const patterns = patternsOf(value);
  return patterns.length === 0 ? "" : flags + patterns.join("|");
}

/** `contains` ignores the spaces around its text, which may be there to match a whole word. */
function containing(value: Json): Grading {
  const isPadded = typeof value === "string" && value !== value.trim();
  return isPadded ? { check: "regex", expected: escaped(value) } : { check: "contains", expected: value };
}

/** The equivalent check for each supported type of assertion. */
export const GRADINGS = new Map<unknown, (value: Json) => Grading>([
  ["equals", (expected) => ({ check: "exact", expected })],
  ["contains", containing],
  ["regex", (expected) => ({ check: "regex", expected })],
  ["icontains", (value) => ({ check: "regex", expected: `(?i)${escaped(asText(value))}` })],
  ["starts-with", (value) => ({ check: "regex", expected: `^${escaped(asText(value))}` })],
  ["contains-any", (value) => ({ check: "regex", expected: anyOf(value) })],
  ["icontains-any", (value) => ({ check: "regex", expected: anyOf(value, "(?i)") })],
  ["contains-all", (value) => ({ check: "regex", expected: patternsOf(value) })],
  ["icontains-all", (value) => ({ check: "regex", expected: patternsOf(value, "(?i)") })],
  ["is-json", (schema) => ({ check: "json_schema", expected: schema || {} })],
]);

export function assertionInCell(cell: unknown): Assertion {
  const [, type, threshold, value = ""] = (typeof cell === "string" && CELL.exec(cell.trim())) || [];
  if (type === undefined) return { type: "equals", value: cell, isBare: true };
  return { type, value: value.trim(), ...(threshold && { threshold: Number(threshold) }) };
}

/** Null where the column is not promptfoo's. */
function assertionsIn({ spelled }: RawCase, column: string): Assertion[] | null {
  if (ASSERTION_COLUMN.test(column)) {
    return Object.entries(spelled)
      .filter(([name, cell]) => ASSERTION_COLUMN.test(name) && asText((cell ?? "") as Json).trim() !== "")
      .map(([, cell]) => assertionInCell(cell));
  }
  const list = spelled[column];
  return column.toLowerCase() === "assert" && Array.isArray(list) && list.every(isRecord) ? list : null;
}

/** Whether promptfoo would first fill in, load or transform something, which is not done here. */
function isIndirect({ value = "", transform }: Assertion): boolean {
  return transform !== undefined || /^file:\/\/|\{\{.*\}\}/.test(asText(value as Json));
}

/**
 * Turns promptfoo's assertions into a case's check: the `__expected` cells of a table, or a test's `assert` list.
 * @param column the column with the expected answer.
 */
export function withAssertions(
  draft: CaseDraft,
  row: RawCase,
  column: string,
  refusal: (problem: string) => UserError,
): CaseDraft {
  const assertions = assertionsIn(row, column) ?? [];
  const [first, second] = assertions;
  if (!first) return draft;
  const fix = `or grade with a command, which reads the column as it is once \`expected\` under [columns] no longer names it.`;
  const isRubric = ({ type }: Assertion): boolean => type === "llm-rubric" || type === "grade";
  const isSupported = (one: Assertion): boolean => isRubric(one) || GRADINGS.has(one["type"]);
  const unsupported = assertions.find((one) => isIndirect(one) || !isSupported(one));
  if (unsupported) {
    const type = `"${String(unsupported["type"])}"`;
    const what = isIndirect(unsupported) ? "with a template, a file or a transform" : type;
    throw refusal(
      `no check matches a promptfoo assertion ${what}. Use a plain ${[...GRADINGS.keys()].join(", ")} or llm-rubric, ${fix}`,
    );
  }
  const valueOf = ({ value = "" }: Assertion): Json => value as Json;
  const { expected: _asWritten, ...rest } = draft;
  if (assertions.every(isRubric)) {
    return { ...rest, check: "rubric", fields: { ...draft.fields, rubric: assertions.map(valueOf) } };
  }
  if (second) {
    throw refusal(
      `a case has one check, and this has ${assertions.length} promptfoo assertions. Give each a row of its own, ${fix}`,
    );
  }
  // Bare text leaves the choice of check to the config.
  if (first["isBare"]) return { ...rest, expected: valueOf(first) };
  if (valueOf(first) === "" && first["type"] !== "is-json") {
    throw refusal(`the promptfoo assertion "${String(first["type"])}" has no value. Add one.`);
  }
  return { ...rest, ...GRADINGS.get(first["type"])?.(valueOf(first)) };
}
