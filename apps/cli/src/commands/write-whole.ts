import { createWriteStream, lstatSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { UserError } from "@evalfarm/protocol";

/** A failure on the way leaves the file as it was. */
export async function writeWhole(
  path: string,
  content: Iterable<string> | AsyncIterable<string>,
): Promise<void> {
  if (lstatSync(path, { throwIfNoEntry: false })?.isFile() === false) {
    throw new UserError(`${path} is a folder, a link or a device. Name a file to write.`);
  }
  const draft = `${path}.${process.pid}.part`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await pipeline(content, createWriteStream(draft));
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
