import { basename, dirname, resolve } from "node:path";
import { mediaTypeOf, readBytes } from "@evalfarm/formats";
import { type Case, type FileEntry, listIn } from "@evalfarm/protocol";
import { LIMITS, UserError, copyWith, foldersAbove, formatBytes, messageOf } from "@evalfarm/util";
import { bytesOf, hashOf, serialiseTree } from "@evalfarm/workspace";
import { type EvalPaths, realPath } from "./paths.ts";
import type { UploadSet } from "./upload-set.ts";

const ATTACHMENT = { noun: "attachment", maxBytes: LIMITS.attachmentBytes, ifTooLarge: "Make it smaller." };

/**
 * Reads the `attachments` of a prompt's cases. They become a case's `files`, which tell apart cases of one input.
 * A case file may be untrusted, so they must lie inside the eval's folder.
 */
export async function withAttachments(
  cases: readonly Case[],
  { base, cases: file = "" }: EvalPaths,
  uploads: UploadSet,
): Promise<{ cases: Case[]; paths: string[] }> {
  const home = dirname(file);
  const known = new Map<string, Omit<FileEntry, "path">>();
  async function entryOf(written: string): Promise<Omit<FileEntry, "path">> {
    if (/^(?:https?:\/\/|data:)/i.test(written)) {
      throw new UserError("evalfarm downloads nothing. Save it beside the case file, and give its path.");
    }
    const path = realPath(resolve(home, written.replaceAll("\\", "/")));
    if (!foldersAbove(path).some((folder) => folder === home || folder === base)) {
      throw new UserError("It is not inside the eval's own folder. Move it there.");
    }
    const entry = known.get(path);
    if (entry) return entry;
    const content = await readBytes(path, ATTACHMENT);
    if (!mediaTypeOf(content)) {
      throw new UserError(
        "A model takes only PNG, JPEG, GIF, WebP and PDF, and it is none of these. Convert it.",
      );
    }
    const read = { kind: "file", hash: hashOf(content), size: content.length, executable: false } as const;
    known.set(path, read);
    uploads.addFile(path, read.hash);
    return read;
  }

  const attached: Case[] = [];
  for (const item of cases) {
    const tree: FileEntry[] = [];
    for (const [index, written] of listIn(item, "attachments").entries()) {
      const entry = await entryOf(written).catch((error: unknown) => {
        throw new UserError(
          `Case "${item.id}" has the attachment "${written.slice(0, 200)}". ${messageOf(error)}`,
        );
      });
      // A tree is sorted by path, and the files must keep their order.
      tree.push({ ...entry, path: `${String(index).padStart(4, "0")}/${basename(written)}` });
    }
    if (bytesOf(tree) > ATTACHMENT.maxBytes) {
      throw new UserError(
        `The attachments of case "${item.id}" are over ${formatBytes(ATTACHMENT.maxBytes)} together. Use fewer or smaller ones.`,
      );
    }
    attached.push(tree.length > 0 ? copyWith(item, { files: uploads.addText(serialiseTree(tree)) }) : item);
  }
  return { cases: attached, paths: [...known.keys()] };
}
