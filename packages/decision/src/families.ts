import type { Case } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { fold } from "./fold.ts";

/** What duplicates have in common. Null for no input, as in JUnit, which makes no duplicates. */
export function foldedInput({ input }: Case): string | null {
  return input === "" || input === null ? null : fold(asText(input)) || asText(input);
}

/** What the app gets besides the input. Cases that differ in it are different tasks, whatever their input. */
export function environmentOf({ files, image }: Case): string {
  return JSON.stringify([files, image]);
}

/** Cases joined by a shared group, or by the same folded input in the same environment, directly or through others. */
export function families(cases: readonly Case[]): Case[][] {
  const familyOf = new Map<string, Case[]>();
  const keysOf = (item: Case): string[] => {
    const folded = foldedInput(item);
    const input = folded === null ? `id ${item.id}` : `input ${environmentOf(item)} ${folded}`;
    return item.group === undefined ? [input] : [input, `group ${item.group}`];
  };
  for (const item of cases) {
    const related = new Set(
      keysOf(item).flatMap((key) => (familyOf.has(key) ? [familyOf.get(key) ?? []] : [])),
    );
    const [family = [], smaller = []] = [...related].sort((a, b) => b.length - a.length);
    for (const member of [...smaller, item]) {
      family.push(member);
      for (const key of keysOf(member)) familyOf.set(key, family);
    }
  }
  return [...new Set(familyOf.values())];
}
