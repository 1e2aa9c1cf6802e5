import { existsSync, mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { FolderObjects } from "../objects/folder.ts";
import { AttemptTable } from "./attempts.ts";
import { type StoreWithBlobs, isHalfMigrated } from "./blob-location.ts";
import { BlobStore } from "./blobs.ts";
import { BuildTable } from "./builds.ts";
import { CallTable } from "./calls.ts";
import { CaseTable } from "./cases.ts";
import type { Database, OpenMode } from "./database.ts";
import { GradeLabelTable } from "./grade-labels.ts";
import { LeaseTable } from "./leases.ts";
import { ReusableResultTable } from "./reusable-results.ts";
import { ResultTable } from "./results.ts";
import { RunTable } from "./runs.ts";
import { SettingTable } from "./settings.ts";
import { DATABASE_FILE, SqliteDatabase } from "./sqlite.ts";
import { TokenTable } from "./tokens.ts";

/** The durable record of every run. A run can resume from this alone. */
export interface Store extends StoreWithBlobs {
  runs: RunTable;
  cases: CaseTable;
  results: ResultTable;
  reusable: ReusableResultTable;
  attempts: AttemptTable;
  calls: CallTable;
  gradeLabels: GradeLabelTable;
  builds: BuildTable;
  tokens: TokenTable;
  leases: LeaseTable;
  close(): Promise<void>;
}

export interface StoreOptions {
  /** Only `migrate` may open the store that it has begun to fill. */
  isMigrating?: boolean;
  logger?: Logger;
}

export function isPostgres(location: string): boolean {
  return /^postgres(?:ql)?:/i.test(location);
}

async function openDatabase(location: string, mode: OpenMode, logger?: Logger): Promise<Database> {
  if (isPostgres(location)) {
    return (await import("./postgres.ts")).PostgresDatabase.open(location, mode, logger);
  }
  if (/^[a-z][\w+]+:\/\//i.test(location)) {
    throw new UserError("--store takes a folder or a postgres:// URL.");
  }
  const folder = location;
  // With a new, empty database, the loss of every run would go unnoticed.
  if (existsSync(join(folder, "blobs")) && !existsSync(join(folder, DATABASE_FILE))) {
    throw new UserError(
      `${folder} has blobs, and its ${DATABASE_FILE} is gone. Put it back, or restore a backup to a new folder.`,
    );
  }
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return SqliteDatabase.open(folder, mode);
}

export function storeOn(db: Database, ownBlobs: string | null): Store {
  const store: Store = {
    db,
    ownBlobs,
    runs: new RunTable(db),
    cases: new CaseTable(db),
    results: new ResultTable(db),
    reusable: new ReusableResultTable(db),
    attempts: new AttemptTable(db),
    calls: new CallTable(db),
    gradeLabels: new GradeLabelTable(db),
    blobs: new BlobStore(db, ownBlobs === null ? null : new FolderObjects(ownBlobs)),
    builds: new BuildTable(db),
    tokens: new TokenTable(db),
    settings: new SettingTable(db),
    leases: new LeaseTable(db),
    close: () => store.blobs.close().finally(() => db.close()),
  };
  return store;
}

/** Creates the store if `location`, a folder or a `postgres://` URL, has none. */
export async function openStore(
  location: string,
  mode: OpenMode = "owner",
  options: StoreOptions = {},
): Promise<Store> {
  const db = await openDatabase(location, mode, options.logger);
  const ownBlobs = db.dialect === "sqlite" ? resolve(location, "blobs") : null;
  const store = storeOn(db, ownBlobs);
  if (ownBlobs === null && !options.isMigrating && (await isHalfMigrated(store))) {
    await store.close();
    throw new UserError("A migration into this database has not finished. Run `evalfarm migrate` again.");
  }
  return store;
}

/** Opens an existing store, whether or not its coordinator is running. */
export async function openExistingStore(folder: string, mode: OpenMode = "guest"): Promise<Store> {
  if (!isPostgres(folder)) requireStore(folder);
  return openStore(folder, mode);
}

export function requireStore(folder: string): void {
  if (existsSync(join(folder, DATABASE_FILE))) return;
  throw new UserError(
    `${folder} contains no store. Give a coordinator's --store folder, or a finished backup.`,
  );
}
