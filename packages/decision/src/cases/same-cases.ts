import type { Case } from "@evalfarm/protocol";
import { UserError, listSome, pluralize } from "@evalfarm/util";
import { idsOf } from "./selection.ts";

function textOf(item: Case, part: "input" | "expected"): string {
  return JSON.stringify(item[part] ?? null);
}

/** Nearly always true, and then the cases need no index. */
function isInSameOrder(first: readonly Case[], found: readonly Case[]): boolean {
  return first.length === found.length && first.every(({ id }, at) => id === found[at]?.id);
}

function changedCases(
  first: readonly Case[],
  found: readonly Case[],
): Record<"reworded" | "regraded", Case[]> {
  const before = new Map(isInSameOrder(first, found) ? [] : first.map((item) => [item.id, item]));
  const earlierOf = (item: Case, at: number): Case =>
    (before.size > 0 ? before.get(item.id) : first[at]) ?? item;
  const differs = (earlier: Case, item: Case, part: "input" | "expected"): boolean =>
    earlier[part] !== item[part] && textOf(earlier, part) !== textOf(item, part);
  return {
    reworded: found.filter((item, at) => {
      const earlier = earlierOf(item, at);
      // A Harbor job records no inputs, which is not a change.
      return item.input !== null && earlier.input !== null && differs(earlier, item, "input");
    }),
    regraded: found.filter((item, at) => differs(earlierOf(item, at), item, "expected")),
  };
}

/** The ids that stand for another case than at first: with a new input and answer, or with another id's input. */
export function otherQuestions(
  first: readonly Case[],
  found: readonly Case[],
  { reworded, regraded }: ReturnType<typeof changedCases> = changedCases(first, found),
): string[] {
  if (reworded.length === 0) return [];
  const regradedIds = idsOf(regraded);
  const earlierInputs = new Set(first.map((item) => textOf(item, "input")));
  return reworded
    .filter((item) => regradedIds.has(item.id) || earlierInputs.has(textOf(item, "input")))
    .map(({ id }) => id);
}

/**
 * Checks that two results cover the same cases, and throws a UserError if not. Ids are often row numbers, so inputs and
 * answers are compared too. A change of only the input (a new template) or only the answer (shuffled choices) is
 * allowed, and returned as a notice.
 */
export function requireSameCases(first: readonly Case[], found: readonly Case[], name: string): string[] {
  const { reworded, regraded } = changedCases(first, found);
  const lacking = (some: readonly Case[], others: readonly Case[]): Case[] => {
    if (isInSameOrder(some, others)) return [];
    const ids = idsOf(others);
    return some.filter(({ id }) => !ids.has(id));
  };
  const differing = [
    ...lacking(first, found).map(({ id }) => `${id} is missing`),
    ...lacking(found, first).map(({ id }) => `${id} is new`),
    ...otherQuestions(first, found, { reworded, regraded }).map((id) => `${id} now asks another question`),
  ];
  if (differing.length > 0) {
    throw new UserError(
      `${name} recorded another set of cases than the first result (${listSome(differing, 5)}), so the two cannot be compared. Run the same cases, with the same ids, every time, or exclude those that differ.`,
    );
  }
  return Object.entries({ input: reworded, "expected answer": regraded })
    .filter(([, cases]) => cases.length > 0)
    .map(
      ([part, cases]) =>
        `In ${name}, the ${part} of ${pluralize(cases.length, "case")} differs from the first result's (${listSome([...idsOf(cases)].sort())}). The comparison holds only if they are still the same cases.`,
    );
}
