import { join, relative } from "node:path";
import type { Hash, Tree } from "@evalfarm/protocol";
import { type Matcher, pathMatcher } from "@evalfarm/util";
import {
  filesOf,
  gitIgnoreMatcher,
  hashOf,
  isCredentialStore,
  isInTestFolder,
  serialiseTree,
} from "@evalfarm/workspace";
import { type DiskFile, containsOnlyKey } from "./scan.ts";

/** Whether a file contains only credentials. No sandbox gets such a file, since what an app prints reaches the proposer. */
export function isCredentialFile(file: DiskFile): boolean {
  return isCredentialStore(file.path) || containsOnlyKey(file);
}

/** Removes the credential files from a snapshot, and lists their paths. */
export function withoutCredentials(
  root: string,
  tree: Tree,
  isNeeded: Matcher,
): { tree: Tree; leftOut: string[] } {
  let isIgnored: Matcher | undefined;
  // A key that is committed with the tests is a fixture, and they fail without it.
  const isTestKey = (path: string): boolean =>
    isInTestFolder(path) && !isCredentialStore(path) && !(isIgnored ??= gitIgnoreMatcher(root))(path);
  const leftOut = filesOf(tree)
    .filter(({ path, size }) => isCredentialFile({ path, size, location: join(root, path) }))
    .map(({ path }) => path)
    .filter((path) => !isNeeded(path) && !isTestKey(path));
  const paths = new Set(leftOut);
  return { tree: tree.filter(({ path }) => !paths.has(path)), leftOut };
}

/** Takes the credential files out of an eval's other folders: the cases', the grader's and an image's. */
export class CredentialFilter {
  /** Relative to the config, as `app_needs` names them. */
  readonly leftOut = new Set<string>();
  /** Maps each filtered snapshot's hash to its hash before filtering. */
  readonly unfiltered: Record<Hash, Hash> = {};
  readonly #base: string;
  readonly #isNeeded: Matcher;

  constructor(base: string, needed: readonly string[]) {
    this.#base = base;
    this.#isNeeded = pathMatcher(needed);
  }

  apply(root: string, snapshot: Tree, isKept: Matcher = () => false): Tree {
    const fromBase = (path: string): string => relative(this.#base, join(root, path));
    const isNeeded = (path: string): boolean => isKept(path) || this.#isNeeded(fromBase(path));
    const { tree, leftOut } = withoutCredentials(root, snapshot, isNeeded);
    for (const path of leftOut) this.leftOut.add(fromBase(path));
    if (leftOut.length > 0) this.unfiltered[hashOf(serialiseTree(tree))] = hashOf(serialiseTree(snapshot));
    return tree;
  }
}
