import { hash } from "node:crypto";
import type { Case } from "@evalfarm/protocol";
import { asText, UserError } from "@evalfarm/util";
import type { CaseDraft } from "./row-to-case.ts";

const ID_LENGTH = 12;

/** Gives each case that has no id one that does not depend on the order of the file. */
export function assignIds(
  drafts: readonly CaseDraft[],
  locationOf: (index: number) => string,
  path: string,
): Case[] {
  const explicit = new Map<string, number>();
  const byStem = new Map<string, Case[]>();
  const cases = drafts.map((draft, index) => {
    const entry = { id: draft.id ?? hash("sha256", asText(draft.input)).slice(0, ID_LENGTH), ...draft };
    if (draft.id === undefined) {
      const alike = byStem.get(entry.id);
      if (alike) alike.push(entry);
      else byStem.set(entry.id, [entry]);
      return entry;
    }
    const earlier = explicit.get(entry.id);
    if (earlier !== undefined) {
      throw new UserError(
        `${path}: ${locationOf(earlier)} and ${locationOf(index)} have the same id, "${entry.id}". Give each case its own id, or delete the duplicate.`,
      );
    }
    explicit.set(entry.id, index);
    return entry;
  });

  for (const [stem, alike] of byStem) {
    if (alike.length > 1 || explicit.has(stem)) numberRepeats(stem, alike, explicit);
  }
  return cases;
}

/** Numbers cases of one input in the order of their content. Cases that tie are interchangeable. */
function numberRepeats(stem: string, alike: readonly Case[], taken: ReadonlyMap<string, unknown>): void {
  const sorted = alike
    .map((entry) => ({ entry, content: contentOf(entry) }))
    .toSorted((a, b) => Number(a.content > b.content) - Number(a.content < b.content));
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
  return JSON.stringify([
    rest,
    Object.keys(fields)
      .toSorted()
      .map((name) => [name, fields[name]]),
  ]);
}
