import { foldersAbove, LIMITS } from "@evalfarm/util";
import * as z from "zod";

/** The SHA-256 of a blob, which is also its address. */
export const hashSchema = z.string().regex(/^[0-9a-f]{64}$/, { abort: true });
export type Hash = z.infer<typeof hashSchema>;

/** A text of any size: inline if it is short, and otherwise the hash of its blob. */
export const textRefSchema = z.union([z.string(), z.object({ blob: hashSchema })]);
export type TextRef = z.infer<typeof textRefSchema>;

export const relativePathSchema = z
  .string()
  .refine(
    (path) => !path.includes("\0") && path.split("/").every((part) => !["", ".", ".."].includes(part)),
    "must be a relative path that stays inside its folder",
  );

const fileEntrySchema = z.object({
  kind: z.literal("file"),
  path: relativePathSchema,
  hash: hashSchema,
  size: z.int().nonnegative(),
  executable: z.boolean(),
});
export type FileEntry = z.infer<typeof fileEntrySchema>;

export const treeEntrySchema = z.discriminatedUnion("kind", [
  fileEntrySchema,
  z.object({ kind: z.literal("link"), path: relativePathSchema, target: z.string() }),
  z.object({ kind: z.literal("empty_folder"), path: relativePathSchema }),
]);
export type TreeEntry = z.infer<typeof treeEntrySchema>;

function hasOnlyLeaves(entries: readonly TreeEntry[]): boolean {
  const paths = new Set(entries.map((entry) => entry.path));
  const isLeaf = (entry: TreeEntry): boolean => !foldersAbove(entry.path).some((folder) => paths.has(folder));
  return paths.size === entries.length && entries.every(isLeaf);
}

/**
 * The listing of a snapshot, itself stored as a blob. No entry lies below another,
 * so writing a tree out can never pass through one of its links.
 */
export const treeSchema = z.array(treeEntrySchema).refine(hasOnlyLeaves, "has an entry below another");
export type Tree = readonly TreeEntry[];

/** Where blobs are kept: the coordinator's store, a worker's cache, or the API. */
export interface Blobs {
  read(hash: Hash): Promise<Uint8Array>;
  write(content: Uint8Array | string): Promise<Hash>;
}

export async function toTextRef(text: string, blobs: Blobs): Promise<TextRef> {
  return text.length <= LIMITS.inlineChars ? text : { blob: await blobs.write(text) };
}

export async function fromTextRef(ref: TextRef, blobs: Blobs): Promise<string> {
  return typeof ref === "string" ? ref : decodeText(await blobs.read(ref.blob));
}

export async function toBlob(ref: TextRef, blobs: Blobs): Promise<Hash> {
  return typeof ref === "string" ? blobs.write(ref) : ref.blob;
}

/** Keeps a leading byte order mark: it is part of what a command wrote. */
export function decodeText(content: Uint8Array): string {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(content);
}
