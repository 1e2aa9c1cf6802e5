import type { Case, Finding } from "@evalfarm/protocol";
import { compareText, groupBy, listSome, pluralize } from "@evalfarm/util";
import { type SetScan, casesOfLargeGroups, distinctScan, together } from "../../cases/scan.ts";
import { idsOf } from "../../cases/selection.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import { MAX_LABEL_LENGTH } from "./fields.ts";

/** Data-entry mistakes that show only across rows. */
export function* typoFindings(): SetScan<Finding[]> {
  return (yield* together(labelSpellings(), splitGroups(), emptyInputs())).flat();
}

/** The answer's exact spelling. Null unless it is a label that the grader compares as a whole. */
function spellingOf({ expected, check = "label" }: Case): string | null {
  if (typeof expected !== "string" || expected.length > MAX_LABEL_LENGTH) return null;
  return check === "label" || check === "exact" ? expected.normalize("NFC").trim() : null;
}

function labelOf(spelling: string): string {
  return spelling.toLowerCase().replace(/(?<=\p{L})[\s_-]+(?=\p{L})/gu, " ");
}

function* labelSpellings(): SetScan<Finding[]> {
  const cases = yield* casesOfLargeGroups(
    distinctScan((item) => {
      const spelling = spellingOf(item);
      return spelling === null ? null : [labelOf(spelling), spelling];
    }),
  );
  const byLabel = groupBy([...groupBy(cases, spellingOf)], ([spelling]) => labelOf(spelling));
  const mixed = [...byLabel.values()]
    .filter(({ length }) => length > 1)
    .map((spellings) =>
      spellings.toSorted(([a, ofA], [b, ofB]) => ofB.length - ofA.length || compareText(a, b)),
    );
  if (mixed.length === 0) return [];
  const named = mixed.map((spellings) => spellings.map(([spelling]) => quoted(spelling)).join(" / "));
  const rarer = mixed.flatMap((spellings) => spellings.slice(1).flatMap(([, same]) => same));
  const message = `Some answers differ only in spelling, and a label or exact check tells them apart: ${listSome(named.sort(), MAX_NAMED)}. If they mean the same, spell them alike.`;
  const severity = rarer.some(({ check }) => check === "label") ? "warning" : "info";
  return [finding("label_spellings", severity, message, idsOf(rarer))];
}

function* splitGroups(): SetScan<Finding[]> {
  const cases = yield* casesOfLargeGroups(
    distinctScan(({ group, split = "tuning" }) => (group === undefined ? null : [group, split])),
  );
  const straddling = [...groupBy(cases, ({ group }) => group ?? null)];
  if (straddling.length === 0) return [];
  const names = listSome(straddling.map(([group]) => quoted(group)).sort(), MAX_NAMED);
  const message = `The split divides ${pluralize(straddling.length, "group")} (${names}), which a climb refuses. Move each to one side.`;
  return [finding("split_groups", "warning", message, idsOf(straddling.flatMap(([, members]) => members)))];
}

/** Does not fire if no case has an input or an answer, as in JUnit results. */
function* emptyInputs(): SetScan<Finding[]> {
  const empty: string[] = [];
  let hasText = false;
  yield ({ id, input, expected, files }) => {
    const hasInput = typeof input !== "string" || input.trim() !== "";
    hasText ||= hasInput || Boolean(expected);
    if (!hasInput && files === undefined) empty.push(id);
  };
  if (empty.length === 0 || !hasText) return [];
  const message = `The input is empty in ${pluralize(empty.length, "case")}. Fill it in or delete the case, unless that is what it tests.`;
  return [finding("empty_inputs", "info", message, empty)];
}
