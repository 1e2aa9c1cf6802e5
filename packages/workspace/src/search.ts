import { StringDecoder } from "node:string_decoder";
import type { FileEntry, Leak, Tree } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import { filesOf } from "./trees.ts";
import { type Chunks, unpacked } from "./unpack.ts";

const WINDOW_CHARS = 8_000_000;
/** Windows overlap by this much. A longer match is missed if it spans two windows. */
const OVERLAP_CHARS = 1_000_000;
/** An archive is unpacked to at most this much more than its own size. */
const MAX_INFLATION_BYTES = 256 * MIB;

/**
 * A file's path and text, in overlapping pieces of bounded size. Archives are unpacked, and other binary files
 * are read as they are, since databases and pickles store strings intact.
 */
export async function* textWindows(
  { path, size }: Pick<FileEntry, "path" | "size">,
  content: Chunks,
  maxBytes = Infinity,
): AsyncGenerator<string> {
  const decoder = new StringDecoder("utf8");
  let window = `${path}\n`;
  let room = Math.min(maxBytes, size + MAX_INFLATION_BYTES);
  for await (const chunk of unpacked(content)) {
    window += decoder.write(chunk.subarray(0, room));
    room -= chunk.length;
    if (room <= 0) break;
    if (window.length < WINDOW_CHARS) continue;
    yield window;
    window = window.slice(-OVERLAP_CHARS);
  }
  yield window;
}

/** The files in which `find` reports a leak, each with its first one. */
export async function searchTree(
  tree: Tree,
  open: (file: FileEntry) => Chunks,
  find: (text: string) => Leak[],
): Promise<Map<string, Leak>> {
  const hits = new Map<string, Leak>();
  for (const file of filesOf(tree)) {
    for await (const window of textWindows(file, open(file))) {
      const [hit] = find(window);
      if (!hit) continue;
      hits.set(file.path, hit);
      break;
    }
  }
  return hits;
}
