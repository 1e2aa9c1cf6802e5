import type { ClimbSpec, Edit, Tree } from "@evalfarm/protocol";
import { foldersAbove, pathMatcher, plainGlob } from "@evalfarm/util";
import { allowMatcher } from "./exclusions.ts";

type ViewRules = Partial<Pick<ClimbSpec, "allow" | "propose_sees">> & Pick<ClimbSpec, "hide">;

/**
 * The paths that are hidden from the proposer. A file that `allow` names without a glob stays visible
 * even if it contains case text, since it is the file that the user wants edited.
 * @param revealing the files with held-out or sealed text.
 */
export function hiddenPaths(tree: Tree, rules: ViewRules, revealing?: ReadonlySet<string>): Set<string> {
  const allowed = allowMatcher(rules.allow ?? []);
  const named = new Set(rules.allow?.map(plainGlob));
  const hides = pathMatcher(rules.hide);
  const sees = rules.propose_sees ? pathMatcher(rules.propose_sees) : (): boolean => true;
  const isHidden = (path: string): boolean =>
    hides(path) || (Boolean(revealing?.has(path)) && !named.has(path)) || !(sees(path) || allowed(path));
  return new Set(tree.map((entry) => entry.path).filter(isHidden));
}

/** Describes each edit that the proposer was not allowed to make. */
export function forbiddenEdits(
  edits: readonly Edit[],
  { allow, left_out }: Pick<ClimbSpec, "allow" | "left_out">,
  hidden: ReadonlySet<string>,
): string[] {
  const allowed = allowMatcher(allow);
  const isLeftOut = pathMatcher(left_out);
  const aboveHidden = new Set([...hidden].flatMap(foldersAbove));
  const overwritesHidden = (path: string): boolean =>
    aboveHidden.has(path) || [path, ...foldersAbove(path)].some((part) => hidden.has(part));
  return edits.flatMap(({ kind, path }) => {
    if (!allowed(path)) return [`${path} (outside allow)`];
    if (kind === "link") return [`${path} (made a symlink)`];
    if (kind === "special") return [`${path} (not a regular file)`];
    return overwritesHidden(path) || isLeftOut(path) ? [`${path} (hidden from the proposer)`] : [];
  });
}
