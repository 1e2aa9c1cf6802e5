import type { Case, Manifest } from "@evalfarm/protocol";
import { UserError, copyWith, globMatcher, isGlob, listSome } from "@evalfarm/util";

/**
 * The case ids that match `entry`, an id or a glob. An exact id wins, since test names often contain brackets. `what`
 * names the entry's origin in the error that is thrown if nothing matches, which is probably a typo.
 */
export function idsMatching(
  entry: string,
  ids: Pick<ReadonlySet<string>, "has" | "keys">,
  what: string,
): string[] {
  const matched = ids.has(entry)
    ? [entry]
    : isGlob(entry)
      ? [...ids.keys()].filter(globMatcher([entry]))
      : [];
  if (matched.length > 0) return matched;
  throw new UserError(
    `${what} "${entry}" matches no case. Correct or remove it; the ids are ${listSome([...ids.keys()], 5)}.`,
  );
}

export function idsOf(cases: readonly Pick<Case, "id">[]): Set<string> {
  return new Set(cases.map((item) => item.id));
}

/** Applies `exclude_cases`. A notice lists the excluded cases, since dropping hard cases silently inflates a score. */
export function excludeCases(
  cases: readonly Case[],
  entries: readonly string[],
): { cases: Case[]; notices: string[] } {
  if (entries.length === 0 && cases.length > 0) return { cases: [...cases], notices: [] };
  const ids = idsOf(cases);
  const excluded = new Set(entries.flatMap((entry) => idsMatching(entry, ids, "The exclude_cases entry")));
  if (excluded.size === cases.length) throw new UserError("exclude_cases leaves no case. Narrow it.");
  const notice = `Left out by exclude_cases, ${excluded.size} of ${cases.length}: ${listSome([...excluded].sort())}`;
  return {
    cases: cases.filter((item) => !excluded.has(item.id)),
    notices: excluded.size > 0 ? [notice] : [],
  };
}

export function withManifest(cases: readonly Case[], manifest: Manifest | null): Case[] {
  if (!manifest) return [...cases];
  const ids = idsOf(cases);
  const entries = new Map(
    manifest.cases
      .flatMap((entry) =>
        idsMatching(entry.match, ids, "The case manifest's entry").map((id) => [id, entry] as const),
      )
      .reverse(),
  );
  return cases.map((item) => {
    const { suite, group, source, difficulty } = entries.get(item.id) ?? {};
    const added = { ...(source && { source }), ...(difficulty && { difficulty }) };
    return copyWith(item, {
      ...(suite && { suite }),
      ...(group && { group }),
      ...((source ?? difficulty) && { fields: { ...item.fields, ...added } }),
    });
  });
}
