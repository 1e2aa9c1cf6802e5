import { existsSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { UserError } from "@evalfarm/util";
import { FolderObjects } from "../objects/folder.ts";
import type { Warner } from "../objects/open.ts";
import { copyBlobs, copyDatabaseFiles } from "./snapshot.ts";
import { DATABASE_FILE } from "./sqlite.ts";
import { isPostgres, openExistingStore, openStore, requireStore } from "./store.ts";

export interface CopyCounts {
  runs: number;
  blobs: number;
}

interface CopySource {
  folder: string;
  copyDatabase(to: string): Promise<unknown>;
  isDeleted?: (run: string) => Promise<boolean>;
  logger: Warner;
}

async function copyInto(source: CopySource, staging: string): Promise<CopyCounts> {
  await mkdir(staging, { mode: 0o700 });
  await source.copyDatabase(staging);
  const copy = await openStore(staging, "copier");
  try {
    copy.db.check?.();
    const { blobs } = await copyBlobs(copy, { ...source, to: new FolderObjects(join(staging, "blobs")) });
    await copy.db.row({ text: "PRAGMA main.wal_checkpoint(TRUNCATE)" });
    return { runs: await copy.runs.count(), blobs };
  } finally {
    await copy.close();
  }
}

/** Copies a store with its blobs, wherever they are, and verifies the database and every blob's hash. */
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
    for (const name of ["blobs", DATABASE_FILE].filter((each) => existsSync(join(staging, each)))) {
      await rename(join(staging, name), join(to, name));
    }
    return copied;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** `VACUUM INTO` copies a consistent snapshot, while the coordinator goes on writing. */
export async function backUp(folder: string, to: string, logger: Warner): Promise<CopyCounts> {
  if (isPostgres(folder)) {
    throw new UserError(
      "Back up a store in Postgres with pg_dump, and then copy its blobs, as with `aws s3 sync`.",
    );
  }
  const live = await openExistingStore(folder, "copier");
  const source: CopySource = {
    folder,
    copyDatabase: (into) => live.db.commit([{ text: "VACUUM INTO ?", values: [join(into, DATABASE_FILE)] }]),
    isDeleted: async (run) => !(await live.runs.has(run)),
    logger,
  };
  return copyStore(source, to).finally(() => live.close());
}

export function restore(folder: string, to: string, logger: Warner): Promise<CopyCounts> {
  if (isPostgres(to)) {
    throw new UserError("To restore a backup into Postgres, use `evalfarm migrate --from BACKUP`.");
  }
  requireStore(folder);
  return copyStore({ folder, copyDatabase: (into) => copyDatabaseFiles(folder, into), logger }, to);
}
