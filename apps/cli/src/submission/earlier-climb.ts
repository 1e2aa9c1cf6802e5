import type { Edit, Handover, Inheritance, Tree } from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import type { EarlierClimb } from "@evalfarm/run-folder";
import { editsBetween, withEdits } from "@evalfarm/workspace";

export interface StartingPoint {
  /** The baseline of this run. */
  workspace: Tree;
  /** What the user's folder must hold for this run's kept version to be written there. */
  expected: Tree;
  /** Whether the baseline has edits that the user's folder lacks and no verdict recommended. */
  unmergedEdits: boolean;
  notices: string[];
}

export function inheritanceFrom({ splits, history, sealed_tests }: EarlierClimb): Inheritance {
  return { splits, history, sealed_tests };
}

/**
 * Lays what an earlier climb changed over the workspace.
 * @param own what this run has left there, where it is being resumed.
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
  const lacking = editsBetween(earlier.original, earlier.kept)
    .filter(differsFrom(earlier.kept))
    .filter(own ? differsFrom(own.kept) : () => true);
  // Passed off as already there, the user's own edits are never written over.
  const edited = lacking.filter(differsFrom(earlier.original));
  const names = listSome(edited.map((edit) => edit.path));
  return {
    workspace: withEdits(onDisk, lacking),
    expected: withEdits(onDisk, edited),
    unmergedEdits: lacking.length > edited.length && !earlier.merge_recommended,
    notices: [
      "The baseline is the version that the earlier climb kept, with that climb's split. The verdict covers only what this climb adds.",
      ...(edited.length > 0
        ? [`Your own changes to ${names} are no part of this climb, and stay as they are.`]
        : []),
    ],
  };
}
