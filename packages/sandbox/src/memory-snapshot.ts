import { hash } from "node:crypto";
import { Readable } from "node:stream";
import type { FileEntry } from "@evalfarm/protocol";
import type { Snapshot, SnapshotContent } from "./sandbox.ts";

type Files = Readonly<Record<string, string | Uint8Array>>;

/** @param programs more files, which are executable. */
export function contentOf(files: Files, programs: Files = {}): SnapshotContent {
  const bytesOf = (path: string): Buffer => Buffer.from(files[path] ?? programs[path] ?? "");
  const tree = Object.keys({ ...files, ...programs }).map((path): FileEntry => {
    const bytes = bytesOf(path);
    const executable = Object.hasOwn(programs, path);
    return { kind: "file", path, hash: hash("sha256", bytes), size: bytes.length, executable };
  });
  return { tree, open: (file) => Readable.from([bytesOf(file.path)]) };
}

export function snapshotOf(files: Readonly<Record<string, string>>, programs?: Files): Snapshot {
  return {
    hash: hash("sha256", JSON.stringify(programs ? [files, programs] : files)),
    load: () => Promise.resolve(contentOf(files, programs)),
  };
}
