import type { JobKey, JobKind, Reservation, Role, RunEntry, Status } from "@evalfarm/protocol";
import type { Generated } from "kysely";
import { type ListingColumns, type MigrationTarget, addListings } from "./run-listings.ts";

/** SQLite has no boolean type, so a flag is 0 or 1. */
type Flag = number;
type JsonText = string;

/** SQLite's implicit column, which gives the order of insertion. */
interface WithRowId {
  rowid: Generated<number>;
}

type JobColumns = JobKey & { kind: JobKind };

/** The tables as `MIGRATIONS` leaves them. Every query is type-checked against this. */
export interface Tables {
  runs: ListingColumns &
    Pick<RunEntry, "id" | "project" | "user" | "command" | "created_at" | "ended_at"> & {
      /** The order of submission. */
      position: Generated<number>;
      /** A `deleted` run is already hidden from users, while its rows and blobs are being removed. */
      status: RunEntry["status"] | "deleted";
      revision: number;
    };
  run_documents: WithRowId & { run: string; spec: JsonText; state: JsonText };
  cases: WithRowId & { run: string; position: number; body: JsonText };
  results: WithRowId &
    JobColumns & {
      worker: string;
      execution: string;
      duration_ms: number;
      redo_on_resume: Flag;
      body: JsonText;
      /** The hash of its `WorkKey`. Null if no later run may reuse it. */
      work: string | null;
      reused_from: string | null;
      saved_usd: number | null;
    };
  offers: WithRowId & { run: string; work: string; origin: string; body: JsonText };
  attempts: WithRowId & Omit<JobKey, "item"> & { position: number; status: Status; body: JsonText };
  calls: WithRowId &
    JobKey &
    Pick<Reservation, "kind"> &
    Record<"id" | "execution" | "upstream", string> &
    Record<"estimated" | "wasted" | "open", Flag> & {
      model: string | null;
      tokens: number;
      cost_usd: number | null;
    };
  grade_labels: WithRowId & { run: string; attempt: JsonText; user: string; body: JsonText };
  blob_uses: { run: string; hash: string; project: string };
  builds: { project: string; build: string; pin: JsonText };
  tokens: WithRowId &
    Record<"id" | "hash" | "name" | "created_at", string> & {
      role: Role;
      projects: JsonText;
      revoked_at: string | null;
    };
}

export type Migration = string | ((db: MigrationTarget) => void);

/** A store's format version is the number of these that have been applied. Never edit a released migration: add one. */
export const MIGRATIONS: readonly Migration[] = [
  `CREATE TABLE runs (
  id TEXT PRIMARY KEY, project TEXT NOT NULL, user TEXT NOT NULL, command TEXT NOT NULL, name TEXT NOT NULL,
  status TEXT NOT NULL, created_at TEXT NOT NULL, ended_at TEXT, revision INTEGER NOT NULL, spec TEXT NOT NULL, state TEXT NOT NULL
) STRICT;
CREATE TABLE cases (
  run TEXT NOT NULL, position INTEGER NOT NULL, body TEXT NOT NULL,
  PRIMARY KEY (run, position)
) STRICT;
CREATE TABLE results (
  run TEXT NOT NULL, measurement TEXT NOT NULL, kind TEXT NOT NULL, version TEXT NOT NULL, variant TEXT NOT NULL,
  item INTEGER NOT NULL, repeat INTEGER NOT NULL, worker TEXT NOT NULL, execution TEXT NOT NULL, duration_ms INTEGER NOT NULL,
  redo_on_resume INTEGER NOT NULL, body TEXT NOT NULL,
  PRIMARY KEY (run, measurement, kind, version, variant, item, repeat)
) STRICT;
CREATE TABLE attempts (
  run TEXT NOT NULL, measurement TEXT NOT NULL, version TEXT NOT NULL, variant TEXT NOT NULL,
  position INTEGER NOT NULL, repeat INTEGER NOT NULL, status TEXT NOT NULL, body TEXT NOT NULL,
  PRIMARY KEY (run, measurement, version, variant, position, repeat)
) STRICT;
CREATE TABLE calls (
  id TEXT NOT NULL, run TEXT NOT NULL, measurement TEXT NOT NULL, kind TEXT NOT NULL, version TEXT NOT NULL,
  variant TEXT NOT NULL, item INTEGER NOT NULL, repeat INTEGER NOT NULL, execution TEXT NOT NULL, upstream TEXT NOT NULL,
  model TEXT, tokens INTEGER NOT NULL, cost_usd REAL, estimated INTEGER NOT NULL, wasted INTEGER NOT NULL, open INTEGER NOT NULL
) STRICT;
CREATE INDEX calls_of_run ON calls (run);
CREATE UNIQUE INDEX estimated_calls ON calls (id) WHERE estimated;
CREATE TABLE blob_uses (run TEXT NOT NULL, hash TEXT NOT NULL, project TEXT NOT NULL, PRIMARY KEY (run, hash)) STRICT, WITHOUT ROWID;
CREATE INDEX uses_of_blob ON blob_uses (hash, project);
CREATE TABLE builds (project TEXT NOT NULL, build TEXT NOT NULL, pin TEXT NOT NULL, PRIMARY KEY (project, build)) STRICT;
CREATE TABLE tokens (
  id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, name TEXT NOT NULL, role TEXT NOT NULL, projects TEXT NOT NULL,
  created_at TEXT NOT NULL, revoked_at TEXT
) STRICT;`,
  addListings,
  `CREATE TABLE grade_labels (
  run TEXT NOT NULL, attempt TEXT NOT NULL, user TEXT NOT NULL, body TEXT NOT NULL,
  PRIMARY KEY (run, attempt, user)
) STRICT;`,
  `ALTER TABLE results ADD COLUMN work TEXT;
ALTER TABLE results ADD COLUMN reused_from TEXT;
ALTER TABLE results ADD COLUMN saved_usd REAL;
CREATE TABLE offers (
  run TEXT NOT NULL, work TEXT NOT NULL, origin TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, work)
) STRICT;`,
];

export const FIRST_FORMAT_WITH_WORK = 4;
