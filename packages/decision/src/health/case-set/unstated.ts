import type { Case, Finding } from "@evalfarm/protocol";
import { asText, pluralize, groupBy, listSome } from "@evalfarm/util";
import { fold } from "../../fold.ts";
import { NeedleSet } from "../../needle-set.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import { requirementsOf } from "./requirements.ts";

export function unstatedRequirement(cases: readonly Case[], prompts: string): Finding[] {
  const requirements = requirementsOf(cases);
  if (requirements.length === 0) return [];
  const stated = new NeedleSet(new Set(requirements.map(({ folded }) => folded))).foundIn(fold(prompts));
  const byCase = groupBy(requirements, ({ item, folded }) => (stated.has(folded) ? null : item));
  const unstated = [...byCase].flatMap(([{ input }, wanted]) => {
    const ownText = fold(asText(input));
    return wanted.filter(({ folded }) => !ownText.includes(folded));
  });
  if (unstated.length === 0) return [];
  const words = [...new Set(unstated.map(({ kind, word }) => `the ${kind} ${quoted(word)}`))].sort();
  const ids = new Set(unstated.map(({ item }) => item.id));
  const message =
    `In ${pluralize(ids.size, "case")}, the grader wants what neither the app's files nor the input names: ${listSome(words, MAX_NAMED)}. ` +
    "Name each in the prompt, or the score measures guessing.";
  return [finding("unstated_requirement", "warning", message, ids)];
}
