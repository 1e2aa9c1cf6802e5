import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "@evalfarm/util";
import { AttemptTable } from "./attempts.ts";
import { BlobStore } from "./blobs.ts";
import { BuildTable } from "./builds.ts";
import { CallTable } from "./calls.ts";
import { CaseTable } from "./cases.ts";
import { DATABASE_FILE, type Opening, StoreDatabase } from "./database.ts";
import { ResultTable } from "./results.ts";
import { RunTable } from "./runs.ts";
import { TokenTable } from "./tokens.ts";

/** The record of every run. Nothing else needs to survive for a run to go on. */
export interface Store {
  db: StoreDatabase;
  runs: RunTable;
  cases: CaseTable;
  results: ResultTable;
  attempts: AttemptTable;
  calls: CallTable;
  blobs: BlobStore;
  builds: BuildTable;
  tokens: TokenTable;
  close(): void;
}

/** Makes one where there is none. */
export function openStore(folder: string, as: Opening["as"] = "owner"): Store {
  // An empty database would have every blob taken for unused.
  if (existsSync(join(folder, "blobs")) && !existsSync(join(folder, DATABASE_FILE))) {
    throw new UserError(
      `${folder} has blobs, and its ${DATABASE_FILE} is gone. Put it back, or restore a backup to a new folder.`,
    );
  }
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const db = new StoreDatabase(folder, { as });
  return {
    db,
    runs: new RunTable(db),
    cases: new CaseTable(db),
    results: new ResultTable(db),
    attempts: new AttemptTable(db),
    calls: new CallTable(db),
    blobs: new BlobStore(db, join(folder, "blobs")),
    builds: new BuildTable(db),
    tokens: new TokenTable(db),
    close: () => db.close(),
  };
}

/** Opens a store that must be there, whether or not its coordinator is running. */
export function visitStore(folder: string, as: Opening["as"] = "guest"): Store {
  requireStore(folder);
  return openStore(folder, as);
}

export function requireStore(folder: string): void {
  if (existsSync(join(folder, DATABASE_FILE))) return;
  throw new UserError(`${folder} holds no store. Give a coordinator's --store folder, or a finished backup.`);
}
