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
