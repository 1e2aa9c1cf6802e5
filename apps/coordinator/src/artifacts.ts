import { isUtf8 } from "node:buffer";
import { type Artifact, type Blobs, type PathChange, type Hash, decodeText } from "@evalfarm/protocol";
import { readEdits, writeEdits, writeFileEntry } from "@evalfarm/workspace";
import pMap from "p-map";
import { PARALLEL_BLOBS } from "./store/blobs.ts";

// Converts an attempt's artifacts between the store's form (blobs) and a trace's (inline content).

async function artifactOf(change: PathChange, blobs: Blobs): Promise<Artifact> {
  const { path } = change;
  if (change.kind === "link") return { path, link: change.target };
  if (change.kind !== "file" && change.kind !== "folder") {
    return change.kind === "deleted" ? { path } : { path, kind: "special" };
  }
  const mode = change.mode === undefined ? {} : { mode: change.mode.toString(8).padStart(3, "0") };
  if (change.kind === "folder") return { path, kind: "folder", ...mode };
  const { hash, executable, hard_link } = change;
  const bytes = await blobs.read(hash);
  const content = isUtf8(bytes)
    ? { text: decodeText(bytes) }
    : { base64: Buffer.from(bytes).toString("base64") };
  return { path, executable, ...content, ...mode, ...(hard_link && { hard_link }) };
}

async function changeOf(artifact: Artifact, blobs: Blobs): Promise<PathChange> {
  const { path, kind, link, executable = false, text, base64, hard_link } = artifact;
  const mode = artifact.mode === undefined ? undefined : parseInt(artifact.mode, 8);
  if (link !== undefined) return { kind: "link", path, target: link };
  if (kind) return kind === "folder" ? { kind, path, mode } : { kind, path };
  const content = text ?? (base64 === undefined ? undefined : Buffer.from(base64, "base64"));
  if (content === undefined) return { kind: "deleted", path };
  return { ...(await writeFileEntry(path, content, blobs)), executable, mode, hard_link };
}

export async function readArtifacts(artifacts: Hash, blobs: Blobs): Promise<Artifact[]> {
  return pMap(await readEdits(artifacts, blobs), (change) => artifactOf(change, blobs), {
    concurrency: PARALLEL_BLOBS,
  });
}

export async function writeArtifacts(files: readonly Artifact[], blobs: Blobs): Promise<Hash> {
  const changes = await pMap(files, (file) => changeOf(file, blobs), { concurrency: PARALLEL_BLOBS });
  return writeEdits(changes, blobs);
}
