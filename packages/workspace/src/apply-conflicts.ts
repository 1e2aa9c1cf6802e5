import type { Stats } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import type { Edit, Tree } from "@evalfarm/protocol";
import { foldersAbove } from "@evalfarm/util";
import { hashFile } from "./hashing.ts";
import { byPath, filesOf } from "./trees.ts";

export function statOrNull(path: string): Promise<Stats | null> {
  return lstat(path).catch(() => null);
}

async function containsOnly(root: string, folder: string, paths: ReadonlySet<string>): Promise<boolean> {
  const entries = await readdir(join(root, folder), { recursive: true, withFileTypes: true });
  return entries.every(
    (entry) => entry.isDirectory() || paths.has(relative(root, join(entry.parentPath, entry.name))),
  );
}

export async function isApplied(root: string, edit: Edit): Promise<boolean> {
  const path = join(root, edit.path);
  const stats = await statOrNull(path);
  if (edit.kind === "deleted") return !stats || stats.isDirectory();
  if (edit.kind !== "file" || !stats?.isFile()) return false;
  return Boolean(stats.mode & 0o100) === edit.executable && (await hashFile(path)) === edit.hash;
}

/** The edited paths that have changed on disk since `before`, or whose parent is a symlink or a file. */
export async function conflictingPaths(
  root: string,
  before: Tree,
  edits: readonly Edit[],
): Promise<string[]> {
  const earlier = byPath(filesOf(before));
  // Deletions are applied first, so a deleted file does not block a folder of the same name.
  const deleted = new Set(edits.filter((edit) => edit.kind === "deleted").map((edit) => edit.path));
  const isUnchanged = async (path: string): Promise<boolean> => {
    for (const folder of foldersAbove(path)) {
      if (deleted.has(folder)) continue;
      if ((await statOrNull(join(root, folder)))?.isDirectory() === false) return false;
    }
    const [was, stats] = [earlier.get(path), await statOrNull(join(root, path))];
    if (!stats) return !was;
    if (!was) return stats.isDirectory() && containsOnly(root, path, deleted);
    return stats.isFile() && (await hashFile(join(root, path))) === was.hash;
  };
  const conflicts: string[] = [];
  for (const { path } of edits) if (!(await isUnchanged(path))) conflicts.push(path);
  return conflicts;
}
