import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { AttemptTable } from "./attempts.ts";
import { BlobStore } from "./blobs.ts";
import { BuildTable } from "./builds.ts";
import { CallTable } from "./calls.ts";
import { CaseTable } from "./cases.ts";
import type { Database, OpenMode } from "./database.ts";
import { GradeLabelTable } from "./grade-labels.ts";
import { LeaseTable } from "./leases.ts";
import { OfferTable } from "./offers.ts";
import { ResultTable } from "./results.ts";
import { RunTable } from "./runs.ts";
import { SettingTable } from "./settings.ts";
import { DATABASE_FILE, SqliteDatabase } from "./sqlite.ts";
import { TokenTable } from "./tokens.ts";

/** The durable record of every run. A run can resume from this alone. */
export interface Store {
  db: Database;
  runs: RunTable;
  cases: CaseTable;
  results: ResultTable;
  offers: OfferTable;
  attempts: AttemptTable;
  calls: CallTable;
  gradeLabels: GradeLabelTable;
  blobs: BlobStore;
  builds: BuildTable;
  tokens: TokenTable;
  settings: SettingTable;
  leases: LeaseTable;
  close(): Promise<void>;
}

export interface StoreOptions {
  /** Where the blobs are. Default: in the store's folder. */
  blobs?: string | undefined;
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
  // With a new, empty database, every blob would look unused and be removed.
  if (existsSync(join(folder, "blobs")) && !existsSync(join(folder, DATABASE_FILE))) {
    throw new UserError(
      `${folder} has blobs, and its ${DATABASE_FILE} is gone. Put it back, or restore a backup to a new folder.`,
    );
  }
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return SqliteDatabase.open(folder, mode);
}

/** Creates the store if `location`, a folder or a `postgres://` URL, has none. */
export async function openStore(
  location: string,
  mode: OpenMode = "owner",
  options: StoreOptions = {},
): Promise<Store> {
  const db = await openDatabase(location, mode, options.logger);
  return {
    db,
    runs: new RunTable(db),
    cases: new CaseTable(db),
    results: new ResultTable(db),
    offers: new OfferTable(db),
    attempts: new AttemptTable(db),
    calls: new CallTable(db),
    gradeLabels: new GradeLabelTable(db),
    blobs: new BlobStore(db, options.blobs ?? join(location, "blobs")),
    builds: new BuildTable(db),
    tokens: new TokenTable(db),
    settings: new SettingTable(db),
    leases: new LeaseTable(db),
    close: () => db.close(),
  };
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
