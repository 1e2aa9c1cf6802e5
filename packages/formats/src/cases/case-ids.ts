import { hash } from "node:crypto";
import type { Case } from "@evalfarm/protocol";
import { asText, compareText, groupBy, UserError } from "@evalfarm/util";
import type { CaseDraft } from "./rows.ts";

/** Hexadecimal digits, few enough to fit a double exactly. */
const ID_LENGTH = 12;

/** Generates an id for each case that has none. It depends on the case's content, and not on its position. */
export function assignIds(
  drafts: Iterable<CaseDraft>,
  locationOf: (index: number) => string,
  path: string,
  keep: (item: Case) => Case = (item) => item,
): Case[] {
  const explicit = new Set<string>();
  const [cases, generated]: [Case[], Case[]] = [[], []];
  for (const draft of drafts) {
    const entry = keep({ id: draft.id ?? hash("sha256", asText(draft.input)).slice(0, ID_LENGTH), ...draft });
    if (draft.id === undefined) generated.push(entry);
    else if (explicit.size === explicit.add(entry.id).size) {
      const alike = new Set(generated.filter(({ id }) => id === entry.id));
      const earlier = cases.findIndex((item) => item.id === entry.id && !alike.has(item));
      throw new UserError(
        `${path}: ${locationOf(earlier)} and ${locationOf(cases.length)} have the same id, "${entry.id}". Give each case its own id, or delete the duplicate.`,
      );
    }
    cases.push(entry);
  }

  // Sorted as numbers, equal ids are neighbours. A Map of them would take eight times the memory.
  const sorted = Float64Array.from(generated, ({ id }) => Number.parseInt(id, 16)).sort();
  const repeated = new Set(sorted.filter((stem, at) => stem === sorted[at + 1]));
  const clashing = groupBy(generated, ({ id }) =>
    repeated.has(Number.parseInt(id, 16)) || explicit.has(id) ? id : null,
  );
  for (const [stem, alike] of clashing) numberRepeats(stem, alike, explicit);
  return cases;
}

/** Numbers cases of one input in the order of their content. Cases that tie are interchangeable. */
function numberRepeats(stem: string, alike: readonly Case[], taken: ReadonlySet<string>): void {
  const sorted = alike
    .map((entry) => ({ entry, content: contentOf(entry) }))
    .toSorted((a, b) => compareText(a.content, b.content));
  let count = 0;
  for (const { entry } of sorted) {
    do {
      count += 1;
      entry.id = count === 1 ? stem : `${stem}-${count}`;
    } while (taken.has(entry.id));
  }
}

/** The order of `fields` follows the file's first rows, so it must not count. */
function contentOf({ fields, ...rest }: Case): string {
  return JSON.stringify([rest, Object.entries(fields).sort(([a], [b]) => compareText(a, b))]);
}
