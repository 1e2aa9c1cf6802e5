import type { Blobs, Edit, Tree } from "@evalfarm/protocol";
import { foldersAbove } from "@evalfarm/util";
import { diffArrays } from "diff";
import { MAX_EDITS, asBytes } from "./patch.ts";
import { byPath, editsBetween, filesOf, withEdits, writeFileEntry } from "./trees.ts";

/** Replaces the lines from `start` up to `end`. */
interface Replacement {
  start: number;
  end: number;
  lines: string[];
}

function replacementsIn(base: string[], edited: string[]): Replacement[] {
  const parts = diffArrays(base, edited, { maxEditLength: MAX_EDITS });
  if (!parts) return [{ start: 0, end: base.length, lines: edited }];
  const found: Replacement[] = [];
  let at = 0;
  for (const { added, removed, value } of parts) {
    const [start, last] = [at, found.at(-1)];
    if (!added) at += value.length;
    if (!added && !removed) continue;
    const lines = added ? value : [];
    if (last?.end === start) Object.assign(last, { end: at, lines: [...last.lines, ...lines] });
    else found.push({ start, end: at, lines });
  }
  return found;
}

/** Both edits of a text, or null if they change the same line. Lines that both add at one place are all kept. */
export function combineTexts(base: string, first: string, second: string): string | null {
  const lines = base.split("\n");
  const distinct = new Map(
    [first, second]
      .flatMap((text) => replacementsIn(lines, text.split("\n")))
      .map((one) => [JSON.stringify(one), one]),
  );
  const pieces: string[][] = [];
  let at = 0;
  for (const { start, end, lines: own } of [...distinct.values()].sort(
    (a, b) => a.start - b.start || a.end - b.end,
  )) {
    if (start < at) return null;
    pieces.push(lines.slice(at, start), own);
    at = end;
  }
  return [...pieces.flat(), ...lines.slice(at)].join("\n");
}

/** A three-way merge of two edits of `base`. Null if they conflict. */
export async function combineTrees(
  base: Tree,
  first: Tree,
  second: Tree,
  blobs: Blobs,
): Promise<Tree | null> {
  const [original, ours] = [byPath(filesOf(base)), byPath(editsBetween(filesOf(base), filesOf(first)))];
  const edits: Edit[] = [];
  for (const theirs of editsBetween(filesOf(base), filesOf(second))) {
    const [common, own] = [original.get(theirs.path), ours.get(theirs.path)];
    if (!own || JSON.stringify(own) === JSON.stringify(theirs)) edits.push(theirs);
    else if (!common || own.kind === "deleted" || theirs.kind === "deleted") return null;
    else {
      const [before = "", a = "", b = ""] = await Promise.all(
        [common, own, theirs].map(async ({ hash }) => asBytes(await blobs.read(hash))),
      );
      const text = combineTexts(before, a, b);
      if (text === null) return null;
      const file = await writeFileEntry(own.path, Buffer.from(text, "latin1"), blobs);
      edits.push({ ...file, executable: (own.executable === common.executable ? theirs : own).executable });
    }
  }
  const tree = withEdits(first, edits);
  const paths = byPath(tree);
  return tree.some(({ path }) => foldersAbove(path).some((folder) => paths.has(folder))) ? null : tree;
}
