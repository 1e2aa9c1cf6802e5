import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { UserError, codeOf } from "@evalfarm/util";
import { BlobFolder } from "@evalfarm/workspace";
import { DATABASE_FILE } from "./sqlite.ts";
import { type Store, openStore, requireStore, openExistingStore } from "./store.ts";

export interface CopyCounts {
  runs: number;
  blobs: number;
}

interface CopySource {
  folder: string;
  copyDatabase(path: string): unknown;
  /** Whether the run has been deleted since the copy began. */
  isDeleted(run: string): Promise<boolean>;
}

async function copyBlobs(source: CopySource, copy: Store): Promise<number> {
  let copied = 0;
  for await (const { run, project, hash } of copy.blobs.uses()) {
    const folder = copy.blobs.folderOf(project);
    if (folder.has(hash) || !(await copy.runs.has(run))) continue;
    try {
      const original = new BlobFolder(join(source.folder, "blobs", project), { durable: false });
      await folder.receive(hash, original.open(hash));
      copied += 1;
    } catch (error) {
      if (codeOf(error) !== "ENOENT" && !(error instanceof UserError)) throw error;
      if (!(await source.isDeleted(run))) {
        throw new UserError(
          `${source.folder} is damaged: the blob ${hash} of run ${run} is missing or has changed.`,
        );
      }
      await copy.runs.markDeleted(run);
    }
  }
  return copied;
}

async function copyInto(source: CopySource, staging: string): Promise<CopyCounts> {
  await mkdir(staging, { mode: 0o700 });
  await source.copyDatabase(join(staging, DATABASE_FILE));
  const copy = await openStore(staging, "copier");
  try {
    copy.db.check?.();
    const blobs = await copyBlobs(source, copy);
    await copy.db.row({ text: "PRAGMA wal_checkpoint(TRUNCATE)" });
    return { runs: await copy.runs.count(), blobs };
  } finally {
    await copy.close();
  }
}

/** Copies a store, and verifies the database and every blob's hash. */
async function copyStore(source: CopySource, to: string): Promise<CopyCounts> {
  const staging = join(to, "unfinished");
  await mkdir(to, { recursive: true, mode: 0o700 });
  // A newly formatted volume has `lost+found`.
  if ((await readdir(to)).some((name) => name !== "lost+found")) {
    throw new UserError(`${to} is not empty. Choose a new or empty folder.`);
  }
  try {
    const copied = await copyInto(source, staging);
    // Move the database last, so that an interrupted copy is not mistaken for a store.
    for (const name of copied.blobs > 0 ? ["blobs", DATABASE_FILE] : [DATABASE_FILE]) {
      await rename(join(staging, name), join(to, name));
    }
    return copied;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** `VACUUM INTO` copies a consistent snapshot, while the coordinator goes on writing. */
export async function backUp(folder: string, to: string): Promise<CopyCounts> {
  const live = await openExistingStore(folder, "copier");
  const copyDatabase = (path: string): unknown => live.db.commit([{ text: "VACUUM INTO ?", values: [path] }]);
  return copyStore(
    { folder, copyDatabase, isDeleted: async (run) => !(await live.runs.has(run)) },
    to,
  ).finally(() => live.close());
}

/** Never writes to the backup, which may be mounted read-only. */
export function restore(folder: string, to: string): Promise<CopyCounts> {
  requireStore(folder);
  async function copyDatabase(path: string): Promise<void> {
    // A store that was copied by hand may still have its last writes in the write-ahead log.
    for (const suffix of ["", "-wal"].filter((ending) => existsSync(join(folder, DATABASE_FILE + ending)))) {
      await copyFile(join(folder, DATABASE_FILE + suffix), path + suffix);
      await chmod(path + suffix, 0o600);
    }
  }
  return copyStore({ folder, copyDatabase, isDeleted: async () => false }, to);
}
