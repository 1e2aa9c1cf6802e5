import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { type Blobs, type RunSpec, type RunState, lastKept, recommendsMerge } from "@evalfarm/protocol";
import type { RunFolder } from "@evalfarm/run-folder";
import { listSome, messageOf, shellQuote } from "@evalfarm/util";
import { applyTree, editsBetween, patchBetween, readTree } from "@evalfarm/workspace";
import type { Output } from "../terminal/output.ts";

interface Destination {
  spec: RunSpec;
  /** The user's workspace. */
  root: string;
  folder: RunFolder;
  blobs: Blobs;
  output: Output;
}

/** The shell command that applies a patch to the workspace, from any folder. */
async function applyCommand(
  patch: Buffer,
  state: RunState,
  { root, folder, blobs }: Destination,
): Promise<string> {
  // final.diff starts at the baseline, which after --from or a resume may differ from the workspace.
  const finalDiff = state.files["final.diff"];
  const isFinalDiff = finalDiff !== undefined && patch.equals(await blobs.read(finalDiff));
  const path = isFinalDiff ? join(folder.path, "final.diff") : join(folder.stateFolder, "workspace.diff");
  if (!isFinalDiff) await writeFile(path, patch);
  // Inside a repository, git would read the paths in its own headers from the repository's root.
  const outsideRepository = patch.includes("\ndiff --git ") ? ["--git-dir=/dev/null"] : [];
  return ["git", "-C", root, ...outsideRepository, "apply", resolve(path)].map(shellQuote).join(" ");
}

function reasonNotToApply({ status, climb }: RunState, origin: RunSpec["origin"]): string | null {
  if (status !== "complete") return "The climb has no verdict";
  if (!recommendsMerge(climb?.final ?? null)) return "No merge is recommended";
  return origin.unmerged_edits
    ? "The verdict does not cover the earlier climb's edits, for which no merge was recommended"
    : null;
}

/**
 * Applies a climb's kept edits to the user's workspace if its verdict is to merge, and otherwise prints the command
 * that would. Returns whether the workspace now has the kept version.
 */
export async function applyKept(state: RunState, destination: Destination): Promise<boolean> {
  if (!state.climb) return false;
  const { spec, root, folder, blobs, output } = destination;
  const expected = await readTree(spec.origin.expected, blobs);
  // Climbs stored by version 0.1.0 have credential files in their snapshots, which must not count as edits.
  const credentials = new Set(spec.choices?.credential_files);
  const kept = (await readTree(lastKept(state.climb).tree, blobs)).filter(
    ({ path }) => !credentials.has(path),
  );
  if (editsBetween(expected, kept).length === 0) return true;
  const leaveAlone = async (reason: string): Promise<false> => {
    const command = await applyCommand(await patchBetween(expected, kept, blobs), state, destination);
    output.note(
      `${reason}, so your files were left as they are. To apply the kept edits anyway:\n  ${command}`,
    );
    return false;
  };
  const reason = reasonNotToApply(state, spec.origin);
  if (reason) return leaveAlone(reason);

  // A failure to write the workspace does not change the verdict.
  const applied = await applyTree(root, expected, kept, blobs).catch((error: unknown) => messageOf(error));
  if (typeof applied === "string") {
    output.note(
      `The workspace could not be brought to the kept version (${applied}). The kept change is in ${join(folder.path, "final.diff")}.`,
    );
    return false;
  }
  if (applied.kind === "conflict") return leaveAlone(`${listSome(applied.paths)} had changes of your own`);
  if (applied.paths.length > 0) {
    output.note(
      `The workspace now has the kept version of ${listSome(applied.paths)}. The starting files are in ${join(folder.path, "original")}.`,
    );
  }
  return true;
}
