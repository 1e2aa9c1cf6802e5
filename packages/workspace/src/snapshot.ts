import { lstat, readdir, readlink } from "node:fs/promises";
import { join, posix } from "node:path";
import type { FileEntry, Tree, TreeEntry } from "@evalfarm/protocol";
import {
  LIMITS,
  UserError,
  codeOf,
  foldersAbove,
  formatBytes,
  formatCount,
  messageOf,
  pathMatcher,
} from "@evalfarm/util";
import pMap from "p-map";
import { isAlwaysExcluded, isRunFolder } from "./exclusions.ts";
import { hashFile } from "./hashing.ts";

interface SnapshotOptions {
  ignore?: readonly string[];
  /** Absolute, real paths to leave out, whether or not they exist yet. */
  omit?: readonly string[];
  /** If set, the only files to list, by their relative paths. */
  only?: readonly string[];
  /** Keep what is otherwise always left out, such as `.git` and `.env`. For folders that are meant to be run whole. */
  verbatim?: boolean;
}

type UnhashedEntry = Exclude<TreeEntry, FileEntry> | Omit<FileEntry, "hash">;

async function* walk(
  root: string,
  folder: string,
  omit: readonly string[],
  ignored: (path: string) => boolean,
): AsyncGenerator<UnhashedEntry> {
  const children = await readdir(join(root, folder), { withFileTypes: true });
  if (folder !== "" && isRunFolder(children)) return;
  // Do not record an empty folder that will hold this run's output, or the snapshot would differ on a resume.
  const awaitsOutput = (): boolean => omit.some((path) => path.startsWith(`${join(root, folder)}/`));
  if (folder !== "" && children.length === 0 && !awaitsOutput()) yield { kind: "empty_folder", path: folder };

  for (const child of children) {
    const path = folder === "" ? child.name : `${folder}/${child.name}`;
    const absolute = join(root, path);
    if (ignored(path)) continue;
    if (child.isSymbolicLink()) {
      yield { kind: "link", path, target: await readlink(absolute) };
    } else if (child.isFile()) {
      const { size, mode } = await lstat(absolute);
      yield { kind: "file", path, size, executable: (mode & 0o100) !== 0 };
    } else if (child.isDirectory()) {
      yield* walk(root, path, omit, ignored);
    }
  }
}

async function listWithinLimits(root: string, options: SnapshotOptions): Promise<UnhashedEntry[]> {
  const { ignore = [], omit = [], only } = options;
  const omitted = omit.filter((path) => path.startsWith(`${root}/`));
  const found: UnhashedEntry[] = [];
  let bytes = 0;
  const isIgnored = pathMatcher(ignore);
  const omittedPaths = new Set(omitted.map((path) => path.slice(root.length + 1)));
  const files = only?.map((path) => posix.normalize(path));
  const wanted = files && new Set([...files, ...files.flatMap(foldersAbove)]);
  const isLeftOut = (path: string): boolean =>
    wanted?.has(path) === false ||
    omittedPaths.has(path) ||
    (!options.verbatim && isAlwaysExcluded(path)) ||
    isIgnored(path);
  for await (const entry of walk(root, "", omitted, isLeftOut)) {
    found.push(entry);
    if (entry.kind === "file") bytes += entry.size;
    if (found.length <= LIMITS.snapshotFiles && bytes <= LIMITS.snapshotBytes) continue;
    throw new UserError(
      `${root} holds more than ${formatCount(LIMITS.snapshotFiles)} files or ${formatBytes(LIMITS.snapshotBytes)}, reached at ${entry.path}. ` +
        "Leave out what the command does not need with ignore, and give it large data through [sandbox] mounts.",
    );
  }
  return found;
}

/** Lists and hashes a folder. Links are recorded, never followed. */
export async function takeSnapshot(root: string, options: SnapshotOptions = {}): Promise<Tree> {
  const withHash = async (entry: UnhashedEntry): Promise<TreeEntry> =>
    entry.kind === "file" ? { ...entry, hash: await hashFile(join(root, entry.path)) } : entry;
  try {
    return await pMap(await listWithinLimits(root, options), withHash, { concurrency: 8 });
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    throw new UserError(
      `Cannot read all of ${root} (${messageOf(error)}). Make that path readable, or add it to ignore.`,
    );
  }
}
