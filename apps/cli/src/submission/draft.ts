import type { Case, Config, Tree } from "@evalfarm/protocol";
import type { EarlierClimb, FolderKind } from "@evalfarm/run-folder";
import type { CredentialFilter } from "./credential-files.ts";
import type { Parcel } from "./parcel.ts";
import type { EvalPaths } from "./paths.ts";

/** An eval as read from the user's disk, while its spec is being put together. */
export interface Draft {
  kind: FolderKind;
  config: Config;
  paths: EvalPaths;
  workspace: Tree;
  /** The paths that were left out of it as credentials. */
  credentialFiles: readonly string[];
  /** For its other folders. */
  credentials: CredentialFilter;
  isResumed: boolean;
  /** All of a `run` config's, split and less the excluded ones. Null for a suite. */
  cases: readonly Case[] | null;
  /** The same with the excluded ones. */
  allCases: readonly Case[];
  /** The snapshots of the cases' `files`, by their folders. Filled in as the cases are packed. */
  caseFiles: Map<string, Tree>;
  parcel: Parcel;
  /** The climb that `--from` names. */
  earlier: EarlierClimb | null;
  /** What the report should say. Added to along the way. */
  notices: string[];
}
