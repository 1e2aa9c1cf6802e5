import { isUtf8 } from "node:buffer";
import { mkdir, readFile, readdir, stat, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { KIB } from "@evalfarm/util";

/** Of files that are shown for reference alone: each one, and all together. */
const REFERENCE_BYTES = { each: 24 * KIB, all: 64 * KIB };
const CONTEXT_FOLDER = "/context";
const UNTELLING = /(?:^|\/)(?:\.[^/]+|node_modules|venv|vendor|dist)\/|(?:\.lock|-lock\.json|\.min\.js)$/;

/** Text by path. */
export type Files = ReadonlyMap<string, string>;

async function readText(path: string): Promise<string | null> {
  const bytes = await readFile(path);
  return isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : null;
}

export async function readEditable(paths: readonly string[]): Promise<Files> {
  const files = new Map<string, string>();
  for (const path of paths) {
    const text = await readText(path);
    if (text !== null) files.set(path, text);
  }
  return files;
}

async function listFiles(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true }).catch(() => []);
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}

/** The user's `propose_context`, then the app's own files from the top down, as far as there is room. */
export async function readReference(editable: readonly string[]): Promise<Files> {
  const own = (await listFiles("."))
    .map((path) => relative(".", path))
    .filter((path) => !editable.includes(path));
  const depth = (path: string): number => path.split("/").length;
  const paths = [
    ...(await listFiles(CONTEXT_FOLDER)).sort(),
    ...own.sort().sort((a, b) => depth(a) - depth(b)),
  ];
  const files = new Map<string, string>();
  let room = REFERENCE_BYTES.all;
  for (const path of paths.filter((candidate) => !UNTELLING.test(candidate))) {
    const { size } = await stat(path);
    const text = size > 0 && size <= Math.min(room, REFERENCE_BYTES.each) ? await readText(path) : null;
    if (text === null) continue;
    files.set(path, text);
    room -= size;
  }
  return files;
}

export async function writeChanged(before: Files, after: Files): Promise<void> {
  for (const [path, text] of after) {
    if (before.get(path) === text) continue;
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  }
}
