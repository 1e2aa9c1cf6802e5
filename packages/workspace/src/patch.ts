import type { Blobs, FileEntry, Tree } from "@evalfarm/protocol";
import { structuredPatch } from "diff";
import { byPath, editsBetween, filesOf } from "./trees.ts";

/** Past this many changed lines a minimal diff takes too long, and the file is replaced whole. */
export const MAX_EDITS = 2000;

/** Decodes as Latin-1, one character per byte, so that any encoding survives the diff. */
export function asBytes(content: Uint8Array | string): string {
  return Buffer.from(content).toString("latin1");
}

/** Quotes a path as git does, if it has unusual characters. */
function quoted(name: string): string {
  if (/^[\w./@+=,-]+$/.test(name)) return name;
  const escaped = asBytes(name).replace(
    /[^ -~]|["\\]/g,
    (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return `"${escaped}"`;
}

function modeOf(file: FileEntry): string {
  return file.executable ? "100755" : "100644";
}

function modeLines(before: FileEntry | undefined, after: FileEntry | undefined): string[] {
  if (!before) return after ? [`new file mode ${modeOf(after)}`] : [];
  if (!after) return [`deleted file mode ${modeOf(before)}`];
  if (before.executable === after.executable) return [];
  return [`old mode ${modeOf(before)}`, `new mode ${modeOf(after)}`];
}

function range(start: number, lines: number): string {
  return `${lines === 0 ? start - 1 : start},${lines}`;
}

function wholeFile(sign: string, text: string): { count: number; lines: string[] } {
  const lines = text.split("\n");
  const lacksNewline = lines.at(-1) !== "";
  const signed = (lacksNewline ? lines : lines.slice(0, -1)).map((line) => sign + line);
  return { count: signed.length, lines: lacksNewline ? [...signed, "\\ No newline at end of file"] : signed };
}

function hunkLines(before: string, after: string): string[] {
  const patch = structuredPatch("", "", before, after, "", "", { context: 3, maxEditLength: MAX_EDITS });
  if (patch) {
    return patch.hunks.flatMap((hunk) => [
      `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
      ...hunk.lines,
    ]);
  }
  const removed = wholeFile("-", before);
  const added = wholeFile("+", after);
  return [`@@ -${range(1, removed.count)} +${range(1, added.count)} @@`, ...removed.lines, ...added.lines];
}

const WITH_GIT_HEADERS =
  'This patch has file modes or empty files. In the workspace, run: git apply --directory="$(git rev-parse --show-prefix)" FILE\n\n';

/**
 * The change between two trees as a patch that `git apply` takes in the workspace. `diff --git` headers are added only
 * if needed: with them, git resolves paths from the repository's root, and silently skips those outside the current folder.
 */
export async function patchBetween(before: Tree, after: Tree, blobs: Blobs): Promise<Buffer> {
  const earlier = byPath(filesOf(before));
  const later = byPath(filesOf(after));
  const contentOf = async (file: FileEntry | undefined): Promise<string> =>
    file ? asBytes(await blobs.read(file.hash)) : "";
  const sections: { header: string[]; body: string[] }[] = [];
  let needsHeaders = false;
  for (const { path } of editsBetween(before, after)) {
    const [old, current] = [earlier.get(path), later.get(path)];
    const [oldName, newName] = [quoted(`a/${path}`), quoted(`b/${path}`)];
    const hunks = hunkLines(await contentOf(old), await contentOf(current));
    const names = [`--- ${old ? oldName : "/dev/null"}`, `+++ ${current ? newName : "/dev/null"}`];
    sections.push({
      header: [`diff --git ${oldName} ${newName}`, ...modeLines(old, current)],
      body: hunks.length === 0 ? [] : [...names, ...hunks],
    });
    needsHeaders ||=
      hunks.length === 0 || (current !== undefined && current.executable !== (old?.executable ?? false));
  }
  const lines = sections.flatMap(({ header, body }) => (needsHeaders ? [...header, ...body] : body));
  const text = lines.map((line) => `${line}\n`).join("");
  return Buffer.from(needsHeaders ? WITH_GIT_HEADERS + text : text, "latin1");
}
