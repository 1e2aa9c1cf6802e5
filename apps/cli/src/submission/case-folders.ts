import { statSync } from "node:fs";
import { stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { setFlagsFromString } from "node:v8";
import { readCases } from "@evalfarm/formats";
import { type Case, type Config, type Hash, isCommand, isPrompt } from "@evalfarm/protocol";
import { LIMITS, MIB, UserError, asText, copyWith, foldersAbove, groupBy, formatCount } from "@evalfarm/util";
import { hashOf, serialiseTree, takeSnapshot } from "@evalfarm/workspace";
import { withAttachments } from "./attachments.ts";
import { caseSpool } from "./case-spool.ts";
import type { RunDraft } from "./draft.ts";
import { type EvalPaths, ownFiles, realPath } from "./paths.ts";
import { type UploadSet } from "./upload-set.ts";

const FIELDS = ["files", "grader_files"] as const;
const LARGE_FILE_BYTES = 8 * MIB;

function hasFolders({ files, grader_files }: Case): boolean {
  return (files ?? grader_files) !== undefined;
}

/** Gives folders with equal content the same path, so that cases with equal input and files are detected as duplicates. */
async function withEqualFoldersMerged(cases: readonly Case[]): Promise<Case[]> {
  const withFiles = groupBy(cases, (item) => (item.files === undefined ? null : asText(item.input)));
  const paths = [...withFiles.values()].flatMap((alike) =>
    alike.length > 1 ? alike.flatMap(({ files }) => files ?? []) : [],
  );
  const firstWith = new Map<string, string>();
  const joined = new Map<string | undefined, string>();
  for (const path of new Set(paths)) {
    const content = hashOf(serialiseTree(await takeSnapshot(path)));
    if (!firstWith.has(content)) firstWith.set(content, path);
    joined.set(path, firstWith.get(content) ?? path);
  }
  return cases.map((item) =>
    joined.has(item.files) ? copyWith(item, { files: joined.get(item.files) }) : item,
  );
}

/**
 * Resolves each case's folders to real, absolute paths. A case file may be untrusted, so they must lie inside the
 * eval's folder.
 */
export async function withFolderPaths(
  cases: readonly Case[],
  { base, cases: file = "" }: EvalPaths,
): Promise<{ cases: Case[]; folders: string[] }> {
  const home = dirname(file);
  const uses = new Map<string, (typeof FIELDS)[number]>();
  const located = cases.map((item) => {
    if (!hasFolders(item)) return item;
    const paths = FIELDS.flatMap((field) => {
      const written = item[field];
      if (written === undefined) return [];
      const invalid = (problem: string): UserError =>
        new UserError(`Case "${item.id}" has ${field} = "${written}", ${problem}`);
      const path = realPath(resolve(home, written.replaceAll("\\", "/")));
      if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
        throw invalid(
          "which is not a folder beside the case file. Correct it, or rename the column if it is plain data.",
        );
      }
      if (!foldersAbove(path).some((folder) => folder === home || folder === base)) {
        throw invalid("which is not inside the eval's own folder. Move it there.");
      }
      if ((uses.get(path) ?? field) !== field) {
        throw invalid(
          "a folder that is both files and grader_files, so the app could read its tests. Use separate folders.",
        );
      }
      uses.set(path, field);
      return [[field, path] as const];
    });
    return copyWith(item, Object.fromEntries(paths));
  });
  for (const [path, field] of uses) {
    if (field === "files" && foldersAbove(path).some((folder) => uses.get(folder) === "grader_files")) {
      throw new UserError(
        `${path} is a case's files, and lies inside a case's grader_files. Use separate folders.`,
      );
    }
  }
  if (new Set(cases.map(({ image }) => image)).size > LIMITS.caseImages) {
    throw new UserError(
      `The cases name over ${formatCount(LIMITS.caseImages)} images. Run a part of them at a time.`,
    );
  }
  return { cases: await withEqualFoldersMerged(located), folders: [...uses.keys()] };
}

/** The cases of a config with `run`, and the folders and files that they name. */
export async function readAppCases(
  config: Config,
  paths: EvalPaths,
  uploads: UploadSet,
): Promise<{ cases: Case[]; folders: string[] }> {
  const { run = [], columns } = config;
  const stats = await stat(paths.cases ?? "").catch(() => null);
  const isLarge = stats !== null && stats.size > LARGE_FILE_BYTES;
  // V8 lets garbage grow to three times the live heap. Only set if that matters, as a flag voids the code cache.
  if (isLarge) setFlagsFromString("--heap-growing-percent=15");
  const cases = await readCases(paths.cases ?? "", columns, config, isLarge ? caseSpool() : undefined);
  const read = await withFolderPaths(cases, paths);
  const withFiles = !isCommand(run) && read.cases.find(({ files }) => files !== undefined);
  if (withFiles) {
    throw new UserError(
      `Case "${withFiles.id}" has files, which only a command can read. A prompt takes images and PDFs as attachments.`,
    );
  }
  if (!isPrompt(run)) return read;
  const attached = await withAttachments(read.cases, paths, uploads);
  return { cases: attached.cases, folders: [...read.folders, ...attached.paths] };
}

/** Snapshots each case's folders, and replaces their paths with the snapshots' hashes. */
export async function withFolderTrees(
  cases: readonly Case[],
  { config, paths, uploads, credentials, caseFiles }: RunDraft,
): Promise<readonly Case[]> {
  if (!cases.some(hasFolders)) return cases;
  const hashes = new Map<string, Hash>();
  const omit = ownFiles(paths);
  const add = async (path: string, field: (typeof FIELDS)[number]): Promise<Hash> => {
    const tree = await takeSnapshot(path, { omit });
    if (field === "grader_files") return uploads.addSnapshot(path, tree);
    const filtered = credentials.apply(path, tree);
    caseFiles.set(path, filtered);
    return uploads.addSnapshot(path, filtered);
  };
  const packed: Case[] = [];
  for (const item of cases) {
    const copy = hasFolders(item) ? copyWith(item, {}) : item;
    for (const field of FIELDS) {
      const path = item[field];
      // A prompt's `files` are its attachments, which are a tree already.
      if (path === undefined || (field === "files" && isPrompt(config.run ?? []))) continue;
      copy[field] = hashes.get(path) ?? (await add(path, field));
      hashes.set(path, copy[field]);
    }
    packed.push(copy);
  }
  return packed;
}
