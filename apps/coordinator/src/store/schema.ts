import type { JobKey, JobKind, Reservation, Role, RunEntry, Status } from "@evalfarm/protocol";
import type { Generated } from "kysely";
import type { ListingColumns } from "./run-listings.ts";

/** SQLite has no boolean type, so a flag is 0 or 1. */
type Flag = number;
type JsonText = string;

/** The order of insertion: SQLite's implicit column, and a real one in Postgres. */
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
      budget_usd: number | null;
      /** The token of the coordinator that leads the run, or last did. */
      leader: Generated<number>;
    };
  coordinators: Record<"id" | "address", string> & {
    /** The fencing token. It only ever rises. */
    token: Generated<number>;
    /** PEM, if its API serves TLS. */
    certificate: string | null;
    renewals: number;
    /** By run id, each `Activity` of the runs that it leads. */
    activity: JsonText;
  };
  settings: { name: string; value: string };
  run_documents: { run: string; spec: JsonText; state: JsonText };
  cases: { run: string; position: number; body: JsonText };
  results: JobColumns & {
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
  offers: { run: string; work: string; origin: string; body: JsonText };
  attempts: Omit<JobKey, "item"> & { position: number; status: Status; body: JsonText };
  calls: WithRowId &
    JobKey &
    Pick<Reservation, "kind"> &
    Record<"id" | "execution" | "upstream", string> &
    Record<"estimated" | "wasted" | "open", Flag> & {
      model: string | null;
      tokens: number;
      cost_usd: number | null;
    };
  grade_labels: { run: string; attempt: JsonText; user: string; body: JsonText };
  blobs: Record<"project" | "hash" | "created_at", string> & {
    /** What follows the hash in its file's name. Empty for a blob that 0.1.0 stored. */
    copy: string;
    /** A `lost` copy was not there when it was read. */
    state: "pending" | "stored" | "lost" | "removing";
    size: number | null;
  };
  blob_uses: { run: string; hash: string; project: string };
  builds: { project: string; build: string; pin: JsonText };
  tokens: WithRowId &
    Record<"id" | "hash" | "name" | "created_at", string> & {
      role: Role;
      projects: JsonText;
      revoked_at: string | null;
    };
}
