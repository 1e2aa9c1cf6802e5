import { type Case, SPLIT_SCHEMA_VERSION, type Split, type SplitFile } from "@evalfarm/protocol";
import { UserError, copyWith } from "@evalfarm/util";
import { idsMatching } from "./selection.ts";

export function withSplit(item: Case, split: Split | undefined): Case {
  return item.split === split ? item : copyWith(item, { split });
}

/** Each case's split, by position. */
function splitsByFile(cases: readonly Case[], file: SplitFile): (Split | undefined)[] {
  const splits = cases.map((): Split | undefined => undefined);
  let positions: Map<string, number> | undefined;
  for (const split of ["held_out", "sealed"] as const) {
    // A file that lists ids mostly has them in the cases' order, and then needs no index.
    let next = 0;
    for (const entry of file[split] ?? []) {
      while (next < cases.length && cases[next]?.id !== entry) next++;
      if (next === cases.length) positions ??= new Map(cases.map(({ id }, at) => [id, at]));
      const matched = positions
        ? idsMatching(entry, positions, `The split's ${split} entry`).map((id) => positions?.get(id) ?? 0)
        : [next];
      for (const at of matched) {
        if ((splits[at] ??= split) === split) continue;
        throw new UserError(
          `The split makes case "${cases[at]?.id}" both held_out and sealed. Narrow the entry "${entry}".`,
        );
      }
    }
  }
  return splits;
}

/** Sets each case's split from its own field and the split file. Returns null if neither declares a split. */
export function declaredSplit(
  cases: readonly Case[],
  file: SplitFile | null,
  assign: typeof withSplit = withSplit,
): Case[] | null {
  if (!file && cases.every((item) => item.split === undefined)) return null;
  const byFile = file ? splitsByFile(cases, file) : [];
  return cases.map((item, at) => {
    const split = byFile[at] ?? item.split ?? "tuning";
    if (item.split !== undefined && item.split !== split) {
      throw new UserError(
        `Case "${item.id}" is ${item.split} in the case file and ${split} in the split file. Remove one of the two.`,
      );
    }
    return assign(item, split);
  });
}

/** @throws UserError if the split could not detect overfitting: a side is empty, or a group spans two splits. */
export function requireClimbableSplit(cases: readonly Case[]): void {
  if (!cases.some((item) => item.split === "tuning")) {
    throw new UserError(
      "The split leaves no tuning case, so the proposer has nothing to learn from. Hold out fewer cases.",
    );
  }
  if (!cases.some((item) => item.split === "held_out")) {
    throw new UserError(
      "No case is held out, so no change could be checked on unseen cases. Hold some out, or add cases that differ.",
    );
  }
  const firstOfGroup = new Map<string, Case>();
  for (const item of cases) {
    if (item.group === undefined) continue;
    const first = firstOfGroup.get(item.group) ?? item;
    firstOfGroup.set(item.group, first);
    if (first.split === item.split) continue;
    throw new UserError(
      `Group "${item.group}" is on two sides of the split: "${first.id}" is ${first.split} and "${item.id}" is ${item.split}. Move them to one side.`,
    );
  }
}

/** The split file that lists every held-out and sealed case by id. */
export function splitFileOf(cases: readonly Case[]): SplitFile {
  const idsIn = (split: Split): string[] =>
    cases.filter((item) => item.split === split).map((item) => item.id);
  const sealed = idsIn("sealed");
  return {
    schema_version: SPLIT_SCHEMA_VERSION,
    held_out: idsIn("held_out"),
    ...(sealed.length > 0 && { sealed }),
  };
}
