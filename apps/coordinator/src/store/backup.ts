import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { UserError, codeOf } from "@evalfarm/util";
import { BlobFolder } from "@evalfarm/workspace";
import { DATABASE_FILE } from "./database.ts";
import { type Store, openStore, requireStore, visitStore } from "./store.ts";

export interface Copied {
  runs: number;
  blobs: number;
}

interface Source {
  folder: string;
  copyDatabase(path: string): unknown;
  /** Whether it has been deleted since the copy began. */
  hasLost(run: string): boolean;
}

async function copyBlobs(source: Source, copy: Store): Promise<number> {
  let copied = 0;
  for (const { run, project, hash } of copy.blobs.uses()) {
    const folder = copy.blobs.folderOf(project);
    if (folder.has(hash) || !copy.runs.entryOf(run)) continue;
    try {
      await folder.receive(
        hash,
        new BlobFolder(join(source.folder, "blobs", project), { durable: false }).open(hash),
      );
      copied += 1;
    } catch (error) {
      if (codeOf(error) !== "ENOENT" && !(error instanceof UserError)) throw error;
      if (!source.hasLost(run)) {
        throw new UserError(
          `${source.folder} is damaged: the blob ${hash} of run ${run} is missing or has changed.`,
        );
      }
      copy.runs.markDeleted(run);
    }
  }
  return copied;
}

async function copyInto(source: Source, staging: string): Promise<Copied> {
  await mkdir(staging, { mode: 0o700 });
  await source.copyDatabase(join(staging, DATABASE_FILE));
  const copy = openStore(staging, "copier");
  try {
    copy.db.check();
    const blobs = await copyBlobs(source, copy);
    copy.db.row("PRAGMA wal_checkpoint(TRUNCATE)", {});
    return { runs: copy.runs.list({ limit: -1 }, null).length, blobs };
  } finally {
    copy.close();
  }
}

/** Checks the database, and every blob against its hash. */
async function copyStore(source: Source, to: string): Promise<Copied> {
  const staging = join(to, "unfinished");
  await mkdir(to, { recursive: true, mode: 0o700 });
  // A fresh volume has this folder.
  if ((await readdir(to)).some((name) => name !== "lost+found")) {
    throw new UserError(`${to} is not empty. Choose a new or empty folder.`);
  }
  try {
    const copied = await copyInto(source, staging);
    // The database comes last: without it, a folder is not taken for a store.
    for (const name of copied.blobs > 0 ? ["blobs", DATABASE_FILE] : [DATABASE_FILE]) {
      await rename(join(staging, name), join(to, name));
    }
    return copied;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** In one read transaction, so the copy is of one moment, and the coordinator goes on writing. */
export async function backUp(folder: string, to: string): Promise<Copied> {
  const live = visitStore(folder, "copier");
  const copyDatabase = (path: string): unknown => live.db.change("VACUUM INTO :path", { path });
  return copyStore({ folder, copyDatabase, hasLost: (run) => !live.runs.entryOf(run) }, to).finally(() =>
    live.close(),
  );
}

/** Only reads the backup, which may well be mounted so. */
export function restore(folder: string, to: string): Promise<Copied> {
  requireStore(folder);
  async function copyDatabase(path: string): Promise<void> {
    // A stopped store that was copied by hand may have its last writes in the log.
    for (const suffix of ["", "-wal"].filter((one) => existsSync(join(folder, DATABASE_FILE + one)))) {
      await copyFile(join(folder, DATABASE_FILE + suffix), path + suffix);
      await chmod(path + suffix, 0o600);
    }
  }
  return copyStore({ folder, copyDatabase, hasLost: () => false }, to);
}
