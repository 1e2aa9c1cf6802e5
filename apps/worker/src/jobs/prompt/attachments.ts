import { posix } from "node:path";
import type { LanguageModelV3FilePart } from "@ai-sdk/provider";
import { mediaTypeOf } from "@evalfarm/formats";
import type { Blobs, Hash } from "@evalfarm/protocol";
import { filesOf, readTree } from "@evalfarm/workspace";

export async function attachedFiles(
  tree: Hash | undefined,
  blobs: Blobs,
): Promise<LanguageModelV3FilePart[]> {
  const parts: LanguageModelV3FilePart[] = [];
  for (const { path, hash } of tree ? filesOf(await readTree(tree, blobs)) : []) {
    const content = await blobs.read(hash);
    // The SDK's own encoding takes a step for each byte.
    const data = Buffer.from(content).toString("base64");
    parts.push({ type: "file", filename: posix.basename(path), mediaType: mediaTypeOf(content) ?? "", data });
  }
  return parts;
}

/** A server that cannot take a file seldom says which, and some report it as a fault of their own. */
export async function withAttachmentHint(
  message: string,
  tree: Hash | undefined,
  blobs: Blobs,
): Promise<string> {
  if (!tree) return message;
  const names = (await readTree(tree, blobs)).map(({ path }) => posix.basename(path));
  return `${message.replace(/\.$/, "")}. Check that the model takes the case's attachments: ${names.join(", ")}`;
}
