import type { Case, Finding } from "@evalfarm/protocol";
import { type Json, asText, pluralize, groupBy } from "@evalfarm/util";
import { environmentOf } from "../../families.ts";
import { fold } from "../../fold.ts";
import { finding } from "../finding.ts";

const EMPTY = /^(?:|\{\}|\[\])$/;
/** Folding drops these, yet "12 + 3", "12 - 3" and "1 + 23" are three questions. */
const NUMBERS_AND_OPERATORS = /\d+|[\p{Sm}*/%^]|-(?=\s?\d)/gu;

/** Equal for texts that differ only in case, spacing or punctuation. Null for an empty one. */
function gistOf(value: Json | undefined): string | null {
  const text = asText(value ?? "").trim();
  if (EMPTY.test(text)) return null;
  return [fold(text) || text, ...(text.match(NUMBERS_AND_OPERATORS) ?? [])].join(" ");
}

function differIn(cases: readonly Case[], valueOf: (item: Case) => unknown): boolean {
  return new Set(cases.map(valueOf).filter((value) => value !== null)).size > 1;
}

/** Equal for texts that differ only in case or spacing. */
function wordingOf({ input }: Case): string {
  return asText(input).normalize("NFKC").toUpperCase().replace(/\s+/g, "");
}

function findingOn(id: string, apartFrom: string, candidates: readonly Case[][]): Finding[] {
  const sets = candidates.filter((alike) => differIn(alike, (item) => item.group ?? item));
  if (sets.length === 0) return [];
  const idsIn = (some: readonly Case[][]): string[] => some.flat().map((item) => item.id);
  const seen = `${pluralize(sets.flat().length, "case")} share ${pluralize(sets.length, "input")}, apart from ${apartFrom}.`;

  const conflicting = sets.filter((alike) => differIn(alike, ({ expected }) => gistOf(expected)));
  const straddling = sets.filter((alike) => differIn(alike, ({ split }) => split ?? "tuning"));
  const harms = [
    { some: conflicting, harm: "the expected answers differ: keep the right one" },
    { some: straddling, harm: "the copies lie on two sides of the split: move them to one" },
  ].flatMap(({ some, harm }) => (some.length > 0 ? `For ${pluralize(some.length, "input")}, ${harm}.` : []));
  if (harms.length > 0) {
    return [finding(id, "warning", [seen, ...harms].join(" "), idsIn([...conflicting, ...straddling]))];
  }
  const message = `${seen} Remove the copies, or give them one group so that intervals count them once.`;
  return [finding(id, "info", message, idsIn(sets))];
}

export function duplicateInputs(cases: readonly Case[]): Finding[] {
  const similar = [...groupBy(cases, ({ input }) => gistOf(input)).values()]
    .filter(({ length }) => length > 1)
    .flatMap((alike) => [...groupBy(alike, environmentOf).values()]);
  const same = similar.flatMap((alike) => [...groupBy(alike, wordingOf).values()]);
  const near = similar.filter((alike) => differIn(alike, wordingOf));
  return [
    ...findingOn("duplicate_inputs", "case and spacing", same),
    ...findingOn("near_duplicate_inputs", "punctuation or accents", near),
  ];
}
