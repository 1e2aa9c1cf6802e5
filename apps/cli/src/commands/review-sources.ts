import { readFile, realpath, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { MANIFEST_FILE, SPLIT_FILE } from "@evalfarm/formats";
import { LIMITS, UserError, formatBytes } from "@evalfarm/util";
import { type ReviewSource, type ReviewSources } from "@evalfarm/run-folder";
import { filesOf, takeSnapshot, bytesOf } from "@evalfarm/workspace";

export interface SourceFlags {
  heldOut?: string;
  cases?: string;
  harness?: string[];
}

/** A folder is read as a workspace would be, without its history, caches and run folders. */
async function filesAt(path: string): Promise<{ name: string; copy: string; size: number }[]> {
  const stats = await stat(path).catch(() => null);
  if (stats?.isFile()) return [{ name: path, copy: basename(path), size: stats.size }];
  const files = stats?.isDirectory() ? filesOf(await takeSnapshot(await realpath(path))) : [];
  if (files.length === 0) {
    throw new UserError(`--harness ${path} is neither a file nor a folder with files. Correct the path.`);
  }
  return files.map((file) => ({ name: join(path, file.path), copy: file.path, size: file.size }));
}

async function harnessSources(paths: readonly string[]): Promise<ReviewSource[]> {
  const found = await Promise.all(paths.map(filesAt));
  if (bytesOf(found.flat()) > LIMITS.harnessBytes) {
    throw new UserError(
      `The files of --harness are over ${formatBytes(LIMITS.harnessBytes)} together. Name only the prompts and code that the app runs on.`,
    );
  }
  return found.flatMap((files, index) =>
    files.map(({ name, copy }) => ({
      name,
      file: `harness/${index + 1}/${copy}`,
      read: () => readFile(name),
    })),
  );
}

/** The results, with the other files that the flags name. */
export async function sourcesOf(
  results: ReviewSources["results"],
  { heldOut, cases, harness = [] }: SourceFlags,
): Promise<ReviewSources> {
  const optional = (
    name: string | undefined,
    file: string,
    format: Pick<typeof SPLIT_FILE, "bytes">,
  ): ReviewSource | null => (name === undefined ? null : { name, file, read: () => format.bytes(name) });
  const split = optional(heldOut, "split.json", SPLIT_FILE);
  const manifest = optional(cases, "cases.json", MANIFEST_FILE);
  return { results, split, manifest, harness: await harnessSources(harness) };
}
