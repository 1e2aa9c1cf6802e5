import type { Case, Finding } from "@evalfarm/protocol";
import { type Json, asText, groupBy, pluralize } from "@evalfarm/util";
import { environmentOf } from "../../cases/families.ts";
import { type SetScan, casesOfLargeGroups, groupScan } from "../../cases/scan.ts";
import { idsOf } from "../../cases/selection.ts";
import { fold } from "../../text/fold.ts";
import { finding } from "../finding.ts";

const EMPTY = /^(?:|\{\}|\[\])$/;
/** Folding drops operators and the gaps between numbers, yet "12 + 3", "12 - 3" and "1 + 23" are different questions. */
const NUMBERS_AND_OPERATORS = /\d+|[\p{Sm}*/%^]|-(?=\s?\d)/gu;

/** A key that ignores case, spacing and punctuation. Null for empty text. */
function looseKey(value: Json | undefined): string | null {
  const text = asText(value ?? "").trim();
  if (EMPTY.test(text)) return null;
  return [fold(text) || text, ...(text.match(NUMBERS_AND_OPERATORS) ?? [])].join(" ");
}

function differIn(cases: readonly Case[], valueOf: (item: Case) => unknown): boolean {
  return new Set(cases.map(valueOf).filter((value) => value !== null)).size > 1;
}

/** A key for the input that ignores only case and spacing. */
function strictKey({ input }: Case): string {
  return asText(input).normalize("NFKC").toUpperCase().replace(/\s+/g, "");
}

function findingOn(id: Finding["id"], apartFrom: string, candidates: readonly Case[][]): Finding[] {
  const sets = candidates.filter((same) => differIn(same, (item) => item.group ?? item));
  if (sets.length === 0) return [];

  const seen = `${pluralize(sets.flat().length, "case")} share ${pluralize(sets.length, "input")}, apart from ${apartFrom}.`;

  const conflicting = sets.filter((same) => differIn(same, ({ expected }) => looseKey(expected)));
  const straddling = sets.filter((same) => differIn(same, ({ split }) => split ?? "tuning"));
  const problems = [
    { some: conflicting, problem: "the expected answers differ: keep the right one" },
    { some: straddling, problem: "the copies lie on two sides of the split: move them to one" },
  ].flatMap(({ some, problem }) =>
    some.length > 0 ? `For ${pluralize(some.length, "input")}, ${problem}.` : [],
  );
  if (problems.length > 0) {
    return [
      finding(id, "warning", [seen, ...problems].join(" "), idsOf([...conflicting, ...straddling].flat())),
    ];
  }
  const message = `${seen} Remove the copies, or give them one group so that intervals count them once.`;
  return [finding(id, "info", message, idsOf(sets.flat()))];
}

export function* duplicateInputs(): SetScan<Finding[]> {
  const cases = yield* casesOfLargeGroups(groupScan(({ input }) => looseKey(input)));
  const similar = [...groupBy(cases, ({ input }) => looseKey(input)).values()]
    .filter(({ length }) => length > 1)
    .flatMap((same) => [...groupBy(same, environmentOf).values()]);
  const exact = similar.flatMap((same) => [...groupBy(same, strictKey).values()]);
  const near = similar.filter((same) => differIn(same, strictKey));
  return [
    ...findingOn("duplicate_inputs", "case and spacing", exact),
    ...findingOn("near_duplicate_inputs", "punctuation or accents", near),
  ];
}
