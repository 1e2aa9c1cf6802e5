import { type Stats, closeSync, fstatSync, openSync, readSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import {
  type Excess,
  KIB,
  repeatable,
  codeOf,
  describeExcess,
  formatBytes,
  messageOf,
  UserError,
} from "@evalfarm/util";

export const PIECE_BYTES = 64 * KIB;

export interface FileKind {
  /** What messages call it, such as "case file". */
  noun: string;
  maxBytes: number;
  /** What to do about a larger one. */
  ifTooLarge: string;
  ifFolder?: string;
}

export async function readTextFile(path: string, kind: FileKind): Promise<string> {
  return requireUtf8(path, await readBytes(path, kind));
}

export async function readBytes(path: string, kind: FileKind): Promise<Uint8Array> {
  await statsOf(path, kind);
  return readFile(path).catch((cause: unknown) => refuse(path, kind, cause));
}

/** A file's text in pieces that end at line breaks. Each pass reads the file again, so that it is never in memory whole. */
export async function readTextPieces(path: string, kind: FileKind): Promise<Iterable<string>> {
  const stats = await statsOf(path, kind);
  return repeatable(function* () {
    const decoder = new TextDecoder("utf-8", { fatal: true });
    let unended = "";
    for (const chunk of chunksOf(path, kind, stats)) {
      const text = decodeOrThrow(path, () => decoder.decode(chunk, { stream: true }));
      // A last \r may be half of a \r\n.
      const end = Math.max(text.lastIndexOf("\n"), text.slice(0, -1).lastIndexOf("\r")) + 1;
      if (end > 0) yield unended + text.slice(0, end);
      unended = end > 0 ? text.slice(end) : unended + text;
    }
    yield unended + decodeOrThrow(path, () => decoder.decode());
  });
}

/** Each chunk is overwritten by the next. */
function* chunksOf(path: string, kind: FileKind, { size, mtimeMs }: Stats): Generator<Uint8Array> {
  const buffer = Buffer.allocUnsafe(PIECE_BYTES);
  let file: number | undefined;
  try {
    file = openSync(path, "r");
    for (;;) {
      const length = readSync(file, buffer);
      const now = fstatSync(file);
      if (now.size !== size || now.mtimeMs !== mtimeMs) {
        throw new UserError(`${path} changed while it was being read. Let its writer finish, and try again.`);
      }
      if (length === 0) return;
      yield buffer.subarray(0, length);
    }
  } catch (cause) {
    throw cause instanceof UserError ? cause : refuse(path, kind, cause);
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

function refuse(path: string, kind: FileKind, cause: unknown): never {
  const problem = ["ENOENT", "ENOTDIR"].includes(String(codeOf(cause)))
    ? "does not exist. Correct the path, or create the file."
    : `cannot be read (${messageOf(cause)}). Check its path and permissions.`;
  throw new UserError(`The ${kind.noun} ${path} ${problem}`, { cause });
}

/** @throws UserError unless it is a file of an allowed size. */
async function statsOf(path: string, kind: FileKind): Promise<Stats> {
  const stats = await stat(path).catch((cause: unknown) => refuse(path, kind, cause));
  if (!stats.isFile()) {
    const what = stats.isDirectory() ? "a folder" : "not a regular file";
    throw new UserError(
      `${path} is ${what}. Give the path of the ${kind.noun} itself. ${kind.ifFolder ?? ""}`.trim(),
    );
  }
  checkSize(path, stats.size, kind);
  return stats;
}

export function checkSize(name: string, bytes: number, kind: FileKind): void {
  if (bytes <= kind.maxBytes) return;
  throw new UserError(
    `${name} has ${formatBytes(bytes)}, and a ${kind.noun} may have at most ${formatBytes(kind.maxBytes)}. ${kind.ifTooLarge}`,
  );
}

export function rejectExcess(name: string, excess: Excess | null): void {
  if (excess) throw new UserError(`${name} ${describeExcess(excess)}.`);
}

export function requireUtf8(name: string, content: Uint8Array, fix?: string): string {
  return decodeOrThrow(name, () => new TextDecoder("utf-8", { fatal: true }).decode(content), fix);
}

function decodeOrThrow(name: string, decode: () => string, fix = "Save it as UTF-8."): string {
  try {
    return decode();
  } catch (cause) {
    throw new UserError(`${name} is not UTF-8 text. ${fix}`, { cause });
  }
}
