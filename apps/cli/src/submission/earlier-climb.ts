import type { Edit, Handover, Inheritance, Tree } from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import type { EarlierClimb } from "@evalfarm/run-folder";
import { editsBetween, withEdits } from "@evalfarm/workspace";

interface StartingPoint {
  /** The baseline of this run. */
  workspace: Tree;
  /** The tree that the user's folder must still match for the kept version to be applied. */
  expected: Tree;
  /** Whether the baseline has edits that the user's folder lacks and no verdict recommended. */
  unmergedEdits: boolean;
  notices: string[];
}

export function inheritanceFrom({ splits, history, sealed_tests }: EarlierClimb): Inheritance {
  return { splits, history, sealed_tests };
}

/**
 * Applies the edits that an earlier climb kept to the workspace's snapshot.
 * @param own this run's own handover, if it is being resumed.
 */
export function startingPoint(
  onDisk: Tree,
  earlier: EarlierClimb | null,
  own: Handover | null,
): StartingPoint {
  if (!earlier) return { workspace: onDisk, expected: onDisk, unmergedEdits: false, notices: [] };
  const differsFrom = (tree: Tree): ((edit: Edit) => boolean) => {
    const paths = new Set(editsBetween(onDisk, tree).map((edit) => edit.path));
    return ({ path }) => paths.has(path);
  };
  const unapplied = editsBetween(earlier.original, earlier.kept)
    .filter(differsFrom(earlier.kept))
    .filter(own ? differsFrom(own.kept) : () => true);
  // Where the user has edited one of those files too, the earlier edit counts as already applied, so that the user's
  // version is never overwritten.
  const edited = unapplied.filter(differsFrom(earlier.original));
  const names = listSome(edited.map((edit) => edit.path));
  return {
    workspace: withEdits(onDisk, unapplied),
    expected: withEdits(onDisk, edited),
    unmergedEdits: unapplied.length > edited.length && !earlier.merge_recommended,
    notices: [
      "The baseline is the version that the earlier climb kept, with that climb's split. The verdict covers only what this climb adds.",
      ...(edited.length > 0
        ? [`Your own changes to ${names} are not part of this climb, and stay as they are.`]
        : []),
    ],
  };
}
