import { isUtf8 } from "node:buffer";
import { type Artifact, type Blobs, type Edit, type Hash, decodeText } from "@evalfarm/protocol";
import { readEdits, writeEdits, writeFileEntry } from "@evalfarm/workspace";

// Converts an attempt's artifacts between the store's form (blobs) and a trace's (inline content).

export async function readArtifacts(artifacts: Hash, blobs: Blobs): Promise<Artifact[]> {
  const files: Artifact[] = [];
  for (const edit of await readEdits(artifacts, blobs)) {
    if (edit.kind !== "file") {
      files.push({ path: edit.path });
      continue;
    }
    const bytes = await blobs.read(edit.hash);
    const content = isUtf8(bytes)
      ? { text: decodeText(bytes) }
      : { base64: Buffer.from(bytes).toString("base64") };
    files.push({ path: edit.path, executable: edit.executable, ...content });
  }
  return files;
}

export async function writeArtifacts(files: readonly Artifact[], blobs: Blobs): Promise<Hash> {
  const edits: Edit[] = [];
  for (const { path, executable = false, text, base64 } of files) {
    const content = text ?? (base64 === undefined ? undefined : Buffer.from(base64, "base64"));
    edits.push(
      content === undefined
        ? { kind: "deleted", path }
        : { ...(await writeFileEntry(path, content, blobs)), executable },
    );
  }
  return writeEdits(edits, blobs);
}
