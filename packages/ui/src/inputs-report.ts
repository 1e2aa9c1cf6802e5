import { type Case, type Finding, SPLITS, listIn, splitSizes } from "@evalfarm/protocol";
import { asText, truncate, pluralize, groupBy, formatCount, listSome } from "@evalfarm/util";
import { splitNames } from "@evalfarm/decision/figures";
import { findingLine } from "./health-report.ts";
import { tableOf, type Report, type Table } from "./report.ts";

const MAX_NAMED = 4;
const MAX_SOURCES = 10;
const QUOTED_CHARS = 60;

function sourceOf({ fields }: Case): string {
  return asText(fields["source"] ?? "").trim();
}

/** A finding's cases, sorted by input so that duplicates are adjacent. */
function casesOf(found: Finding, cases: readonly Case[]): Case[] {
  const text = ({ input }: Case): string => asText(input).trim();
  return cases
    .filter(({ id }) => found.cases.includes(id))
    .sort((a, b) => text(a).localeCompare(text(b), "en"));
}

/** An id may be a hash, which nobody can find in their own file. */
function withInput({ id, input }: Case): string {
  return `${id} "${truncate(asText(input).trim(), QUOTED_CHARS)}"`;
}

function noteOn(found: Finding, cases: readonly Case[]): string {
  const named = casesOf(found, cases).map(withInput);
  if (named.length === 0) return findingLine(found);
  return `${findingLine(found)} Cases: ${named.slice(0, MAX_NAMED).join(", ")}${named.length > MAX_NAMED ? ", and more" : ""}.`;
}

function sourceCounts(cases: readonly Case[]): string[] {
  if (!cases.some(sourceOf)) return [];
  const counts = [...groupBy(cases, (item) => sourceOf(item) || "unstated")]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([source, { length }]) => `${formatCount(length)} ${source}`);
  return [`By source: ${listSome(counts, MAX_SOURCES)}.`];
}

/** Columns that no case fills are left out, to leave the inputs room. */
function caseTable(cases: readonly Case[], findings: readonly Finding[]): Table {
  const flagged = findings.flatMap((found) => casesOf(found, cases));
  const cells: Record<string, (item: Case) => string> = {
    id: ({ id }) => id,
    input: ({ input }) => asText(input),
    expected: ({ expected }) => asText(expected ?? ""),
    tags: (item) => listIn(item, "tags").join(", "),
    source: sourceOf,
    group: ({ group }) => group ?? "",
    split: ({ split }) => splitNames([split ?? "tuning"]),
    findings: ({ id }) => findings.flatMap((found) => (found.cases.includes(id) ? found.id : [])).join("\n"),
  };
  const columns = Object.entries(cells).filter(([name, cell]) => name === "input" || cases.some(cell));
  const caption = `Every case${flagged.length > 0 ? ", first those that a finding names" : ""}`;
  return tableOf(caption, [...new Set([...flagged, ...cases])], Object.fromEntries(columns));
}

export function inputsReport(
  name: string,
  cases: readonly Case[],
  findings: readonly Finding[],
  notices: readonly string[],
): Report {
  const counts = splitSizes(cases);
  const sizes = SPLITS.map((split) => `${formatCount(counts[split])} ${splitNames([split])}`);
  const warnings = findings.filter(({ severity }) => severity === "warning");
  return {
    title: `The inputs of ${name}`,
    headline: [
      `${pluralize(cases.length, "case")}: ${sizes.join(", ")}.`,
      ...sourceCounts(cases),
      findings.length === 0
        ? "No findings."
        : `${pluralize(findings.length, "finding")}, with ${pluralize(warnings.length, "warning")}.`,
    ].join(" "),
    tables: [],
    notes: [...findings.map((found) => noteOn(found, cases)), ...notices],
    appendix: caseTable(cases, findings),
  };
}
