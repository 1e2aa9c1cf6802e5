import type { Blobs, FileEntry } from "@evalfarm/protocol";
import pMap from "p-map";

type KeptFile = FileEntry & { content: Buffer };

/** The collected entries that are regular files and came back with their content. */
export function keptFiles(entries: readonly { kind: string }[]): KeptFile[] {
  return entries.filter((entry): entry is KeptFile => "content" in entry && entry.content !== undefined);
}

export function uploadFiles(files: readonly KeptFile[], blobs: Blobs): Promise<FileEntry[]> {
  return pMap(files, async ({ content, ...file }) => ({ ...file, hash: await blobs.write(content) }), {
    concurrency: 8,
  });
}
