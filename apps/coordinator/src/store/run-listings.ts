import {
  type RunEntry,
  type RunSpec,
  type RunState,
  provenanceOf,
  runSpecSchema,
  runStateSchema,
  scoresOf,
  searchTextOf,
  withGraderList,
} from "@evalfarm/protocol";

/** What a migration may do with the database. */
export interface MigrationTarget {
  script(sql: string): void;
  change(sql: string, values: (string | null)[]): number;
  rows<Row>(sql: string, values?: string[]): Row[];
}

/** The columns of `runs` that are derived from a run's spec and state, so that a list reads neither. */
export interface ListingColumns {
  name: string;
  branch: string | null;
  search: string;
  /** JSON: the fields of a `RunEntry` that have no column. */
  details: string;
}

export function listingColumns(user: string, spec: RunSpec, state: RunState): ListingColumns {
  const [provenance, config] = [provenanceOf(spec), spec.origin.name];
  const { name, branch, ...rest } = provenance;
  const details = { config, ...rest, scores: scoresOf(spec, state) } satisfies Partial<RunEntry>;
  const search = searchTextOf({ id: state.id, config, user, ...provenance });
  return { name, branch, search, details: JSON.stringify(details) };
}

export function parseDocuments(row: { spec: string; state: string }): { spec: RunSpec; state: RunState } {
  return {
    spec: runSpecSchema.parse(withGraderList(JSON.parse(row.spec))),
    state: runStateSchema.parse(JSON.parse(row.state)),
  };
}

/** Migrates to format 2. Specs and states are large, and move to a table that no list or search has to scan. */
export function addListings(db: MigrationTarget): void {
  db.script(`CREATE TABLE run_documents (run TEXT PRIMARY KEY, spec TEXT NOT NULL, state TEXT NOT NULL) STRICT;
INSERT INTO run_documents SELECT id, spec, state FROM runs;
ALTER TABLE runs RENAME TO old_runs;
CREATE TABLE runs (
  position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, project TEXT NOT NULL, user TEXT NOT NULL, command TEXT NOT NULL,
  status TEXT NOT NULL, created_at TEXT NOT NULL, ended_at TEXT, revision INTEGER NOT NULL,
  name TEXT NOT NULL, branch TEXT, search TEXT NOT NULL, details TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_name ON runs (name);
CREATE INDEX runs_by_branch ON runs (branch);`);
  for (const { id } of db.rows<{ id: string }>("SELECT id FROM old_runs ORDER BY rowid")) {
    type Row = Record<"user" | "spec" | "state", string>;
    for (const row of db.rows<Row>("SELECT user, spec, state FROM old_runs WHERE id = ?", [id])) {
      const { spec, state } = parseDocuments(row);
      const { name, branch, search, details } = listingColumns(row.user, spec, state);
      db.change(
        "INSERT INTO runs SELECT NULL, id, project, user, command, status, created_at, ended_at, revision, ?, ?, ?, ? FROM old_runs WHERE id = ?",
        [name, branch, search, details, id],
      );
    }
  }
  db.script("DROP TABLE old_runs");
}
