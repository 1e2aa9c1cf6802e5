import type { Blobs, FileEntry } from "@evalfarm/protocol";
import pMap from "p-map";

type CollectedFile = FileEntry & { content: Buffer };

/** The collected entries that are regular files and came back with their content. */
export function collectedFiles(entries: readonly { kind: string }[]): CollectedFile[] {
  return entries.filter((entry): entry is CollectedFile => "content" in entry && entry.content !== undefined);
}

export function uploadFiles(files: readonly CollectedFile[], blobs: Blobs): Promise<FileEntry[]> {
  return pMap(files, async ({ content, ...file }) => ({ ...file, hash: await blobs.write(content) }), {
    concurrency: 8,
  });
}
