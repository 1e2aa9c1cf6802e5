import { isUtf8 } from "node:buffer";
import { mkdir, readFile, readdir, stat, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import type { ChatMessage } from "@evalfarm/providers";
import { KIB } from "@evalfarm/util";
import type { FailingCase } from "./brief.ts";

/** Size limits on the read-only files that the model is shown. */
const REFERENCE_BYTES = { each: 24 * KIB, all: 64 * KIB };
const CONTEXT_FOLDER = "/context";
const NOT_WORTH_SHOWING =
  /(?:^|\/)(?:\.[^/]+|node_modules|venv|vendor|dist)\/|(?:\.lock|-lock\.json|\.min\.js)$/;

/** File contents by path. */
export type TextFiles = ReadonlyMap<string, string>;

async function readText(path: string): Promise<string | null> {
  const bytes = await readFile(path);
  return isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : null;
}

export async function readEditable(paths: readonly string[]): Promise<TextFiles> {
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

/** Reads the user's `propose_context`, then the app's other files from the shallowest down, up to the size limit. */
export async function readReference(editable: readonly string[]): Promise<TextFiles> {
  const own = (await listFiles("."))
    .map((path) => relative(".", path))
    .filter((path) => !editable.includes(path));
  const depth = (path: string): number => path.split("/").length;
  const paths = [
    ...(await listFiles(CONTEXT_FOLDER)).sort(),
    ...own.sort().sort((a, b) => depth(a) - depth(b)),
  ];
  const files = new Map<string, string>();
  let bytesLeft = REFERENCE_BYTES.all;
  for (const path of paths.filter((candidate) => !NOT_WORTH_SHOWING.test(candidate))) {
    const { size } = await stat(path);
    const text = size > 0 && size <= Math.min(bytesLeft, REFERENCE_BYTES.each) ? await readText(path) : null;
    if (text === null) continue;
    files.set(path, text);
    bytesLeft -= size;
  }
  return files;
}

/** A file of a failing case: its text, or an image or a PDF. */
export type CaseContent = string | NonNullable<ChatMessage["files"]>[number];

/** Reads the cases' files that a model can take, by their paths in the brief's `folder`. */
export async function readCaseFiles(
  failures: readonly FailingCase[],
  folder: string,
): Promise<Map<string, CaseContent>> {
  const contents = new Map<string, CaseContent>();
  for (const { path, media_type: mediaType } of failures.flatMap(({ files }) => files)) {
    const location = join(folder, path);
    const content = mediaType
      ? { mediaType, data: await readFile(location, "base64") }
      : await readText(location);
    if (content) contents.set(path, content);
  }
  return contents;
}

export async function writeChanged(before: TextFiles, after: TextFiles): Promise<void> {
  for (const [path, text] of after) {
    if (before.get(path) === text) continue;
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  }
}
