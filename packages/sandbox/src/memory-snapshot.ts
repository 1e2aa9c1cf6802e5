import { hash } from "node:crypto";
import { Readable } from "node:stream";
import type { FileEntry } from "@evalfarm/protocol";
import type { Snapshot, SnapshotContent } from "./sandbox.ts";

export function contentOf(files: Readonly<Record<string, string | Uint8Array>>): SnapshotContent {
  const bytesOf = (path: string): Buffer => Buffer.from(files[path] ?? "");
  const tree = Object.keys(files).map((path): FileEntry => {
    const bytes = bytesOf(path);
    return { kind: "file", path, hash: hash("sha256", bytes), size: bytes.length, executable: false };
  });
  return { tree, open: (file) => Readable.from([bytesOf(file.path)]) };
}

export function snapshotOf(files: Readonly<Record<string, string>>): Snapshot {
  return { hash: hash("sha256", JSON.stringify(files)), load: () => Promise.resolve(contentOf(files)) };
}
