import { hash } from "node:crypto";
import type { Case } from "@evalfarm/protocol";
import { asText, compareText, groupBy, UserError } from "@evalfarm/util";
import type { CaseDraft } from "./rows.ts";

const ID_LENGTH = 12;

/** Generates an id for each case that has none. It depends on the case's content, and not on its position. */
export function assignIds(
  drafts: readonly CaseDraft[],
  locationOf: (index: number) => string,
  path: string,
): Case[] {
  const explicit = new Map<string, number>();
  const generated: Case[] = [];
  const cases = drafts.map((draft, index) => {
    const entry = { id: draft.id ?? hash("sha256", asText(draft.input)).slice(0, ID_LENGTH), ...draft };
    if (draft.id === undefined) {
      generated.push(entry);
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

  for (const [stem, alike] of groupBy(generated, ({ id }) => id)) {
    if (alike.length > 1 || explicit.has(stem)) numberRepeats(stem, alike, explicit);
  }
  return cases;
}

/** Numbers cases of one input in the order of their content. Cases that tie are interchangeable. */
function numberRepeats(stem: string, alike: readonly Case[], taken: ReadonlyMap<string, unknown>): void {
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
