import type { Case } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { fold } from "../text/fold.ts";

/** The key that duplicate inputs share. Null for a case without input, as in JUnit, which is never a duplicate. */
export function foldedInput({ input }: Case): string | null {
  return input === "" || input === null ? null : fold(asText(input)) || asText(input);
}

/** A key for a case's files, image and conversation. Cases that differ in these are different tasks, even with the same input. */
export function environmentOf({ files, image, script }: Case): string {
  return JSON.stringify([files, image, script]);
}

/** Groups the cases that must share a split: the connected components over "same group" and "same input and environment". */
export function families(cases: readonly Case[]): Case[][] {
  const familyOf = new Map<string, Case[]>();
  const keysOf = (item: Case): string[] => {
    const folded = foldedInput(item);
    const input = folded === null ? `id ${item.id}` : `input ${environmentOf(item)} ${folded}`;
    return item.group === undefined ? [input] : [input, `group ${item.group}`];
  };
  for (const item of cases) {
    const related = new Set(keysOf(item).map((key) => familyOf.get(key) ?? []));
    const [family = [], smaller = []] = [...related].sort((a, b) => b.length - a.length);
    for (const member of [...smaller, item]) {
      family.push(member);
      for (const key of keysOf(member)) familyOf.set(key, family);
    }
  }
  return [...new Set(familyOf.values())];
}
