import { closeSync, openSync, readSync } from "node:fs";
import { type CopyDetector, type LeakDetector, fold } from "@evalfarm/decision";
import type { Case, Leak, Tree } from "@evalfarm/protocol";
import { KIB, MIB, codeOf } from "@evalfarm/util";
import {
  type Credential,
  credentialsIn,
  filesOf,
  isDependency,
  isKeyFile,
  isMedia,
  isProse,
  textWindows,
} from "@evalfarm/workspace";
import type { UploadSet } from "./upload-set.ts";

/**
 * Limits on a scan that is not exhaustive, so that a run starts quickly however large its data is. For a file that is
 * neither a table nor text, the first bytes show whether it is a copy.
 */
const BUDGET = { files: 20_000, bytes: 128 * MIB, bytesOfOtherFile: MIB };
const CHUNK_BYTES = 256 * KIB;
const MAX_KEY_FILE_BYTES = 16 * KIB;
const TABLE = /\.(?:[ct]sv|jsonl|ndjson|xls[xm]?|ods|zip|t?gz|bz2|xz|zst|db|sqlite3?|bak|old|orig)$|~$/i;
const TEXT = /\.(?:json|ya?ml|xml|sql|txt|md|log|tar)$/i;

export interface DiskFile {
  /** The path that messages show and globs match. */
  path: string;
  size: number;
  /** The absolute path on disk. */
  location: string;
}

export interface ScanOptions {
  copies?: CopyDetector;
  unseen?: LeakDetector;
  credentials?: boolean;
  /** Reads every file to its end, not only as much as the budget allows. */
  exhaustive?: boolean;
}

export interface FileMatches extends DiskFile {
  /** Text of held-out and sealed cases, with inputs before answers. */
  unseen: Leak[];
  asked: Set<Case>;
  answered: Set<Case>;
  credentials: Credential[];
}

export interface Scan {
  /** One for each file in which something was found. */
  findings: FileMatches[];
  /** Files that the budget left unread, or read in part. */
  unfinished: string[];
}

export function isTableOrText(path: string): boolean {
  return TABLE.test(path) || TEXT.test(path);
}

export function diskFiles(tree: Tree, uploads: UploadSet): DiskFile[] {
  return filesOf(tree).map(({ path, size, hash }) => ({ path, size, location: uploads.locationOf(hash) }));
}

/** Reads synchronously, since opening a stream for each of many small files costs several times as much as searching them. */
function* readChunks({ location, size }: DiskFile, maxBytes: number): Generator<Buffer> {
  let descriptor: number;
  try {
    descriptor = openSync(location, "r");
  } catch (error) {
    // A file that this user cannot open is hidden from the sandbox too.
    if (codeOf(error) === "EACCES" || codeOf(error) === "ENOENT") return;
    throw error;
  }
  try {
    for (let left = Math.min(size, maxBytes); left > 0;) {
      const chunk = Buffer.allocUnsafe(Math.min(left, CHUNK_BYTES));
      const length = readSync(descriptor, chunk);
      if (length === 0) return;
      left -= length;
      yield chunk.subarray(0, length);
    }
  } finally {
    closeSync(descriptor);
  }
}

export function containsOnlyKey(file: DiskFile): boolean {
  if (file.size > MAX_KEY_FILE_BYTES || isDependency(file.path) || isMedia(file.path)) return false;
  return isKeyFile(file.path, () => Buffer.concat([...readChunks(file, Infinity)]).toString());
}

async function scanFile(
  file: DiskFile,
  search: ScanOptions,
  maxBytes: number,
): Promise<[FileMatches, number]> {
  const found: FileMatches = { unseen: [], asked: new Set(), answered: new Set(), credentials: [], ...file };
  let wantsCredentials = search.credentials && !isDependency(file.path) && !isMedia(file.path);
  let chars = 0;
  for await (const text of textWindows(file, readChunks(file, maxBytes), maxBytes)) {
    chars += text.length;
    // Executables are full of strings that only look like credentials.
    wantsCredentials &&= !text.startsWith("\x7fELF", file.path.length + 1);
    if (wantsCredentials) found.credentials = found.credentials.concat(credentialsIn(file.path, text));
    if (!search.copies) continue;
    const folded = fold(text);
    const { asked, answered } = search.copies.casesIn(folded, isProse(file.path));
    for (const item of asked) found.asked.add(item);
    for (const item of answered) found.answered.add(item);
    found.unseen = found.unseen.concat(search.unseen?.unseenInFolded(folded) ?? []);
  }
  found.unseen.sort((a, b) => Number(b.role === "input") - Number(a.role === "input"));
  return [found, chars];
}

/** Drops dependencies and media, and puts the likeliest copies of the cases first: tables, then shallow paths. */
function byLikelihood(files: readonly DiskFile[]): DiskFile[] {
  return files
    .filter(({ path }) => !isDependency(path) && !isMedia(path))
    .map((file) => ({ file, rank: (TABLE.test(file.path) ? 0 : 1000) + file.path.split("/").length }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ file }) => file);
}

/** Searches files for cases and credentials, smallest first. Each file gets an equal share of the remaining byte budget. */
export async function scanFiles(files: readonly DiskFile[], search: ScanOptions): Promise<Scan> {
  const queue = search.exhaustive ? [...files] : byLikelihood(files);
  const unfinished = search.exhaustive ? [] : queue.splice(BUDGET.files).map(({ path }) => path);
  let bytesLeft = search.exhaustive ? Infinity : BUDGET.bytes;
  const findings: FileMatches[] = [];
  for (const [index, file] of queue.sort((a, b) => a.size - b.size).entries()) {
    const readsWholeFile = search.exhaustive || isTableOrText(file.path);
    const fairShare = Math.max(KIB, Math.floor(bytesLeft / (queue.length - index)));
    const share = Math.min(fairShare, readsWholeFile ? Infinity : BUDGET.bytesOfOtherFile);
    const [finding, chars] = await scanFile(file, search, share);
    const used = Math.max(file.size, chars);
    bytesLeft -= Math.min(used, share);
    if (used >= share) unfinished.push(file.path);
    const { unseen, asked, answered, credentials } = finding;
    if (unseen.length + asked.size + answered.size + credentials.length > 0) findings.push(finding);
  }
  return { findings: findings.sort((a, b) => a.path.localeCompare(b.path, "en")), unfinished };
}
