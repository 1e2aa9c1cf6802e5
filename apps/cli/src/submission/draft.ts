import type { TaskFolder } from "@evalfarm/formats";
import type { Case, Config, Tree, Variant } from "@evalfarm/protocol";
import type { EarlierClimb, FolderKind } from "@evalfarm/run-folder";
import type { CredentialFilter } from "./credential-files.ts";
import type { UploadSet } from "./upload-set.ts";
import type { EvalPaths } from "./paths.ts";

/** An eval as read from the user's disk, while its run spec is being built. */
export interface RunDraft {
  kind: FolderKind;
  config: Config;
  variants: readonly Variant[];
  paths: EvalPaths;
  workspace: Tree;
  /** The credential files that were removed from the workspace. */
  credentialFiles: readonly string[];
  /** Removes credential files from the eval's other folders. */
  credentials: CredentialFilter;
  isResumed: boolean;
  /** Whether probes stand in for the app or agent. */
  isAudit: boolean;
  /** The cases with their splits, without the excluded ones. Null for a suite. */
  cases: readonly Case[] | null;
  /** The cases as the file has them, excluded ones included. */
  allCases: readonly Case[];
  /** The folders of the `tasks` form. */
  tasks: readonly TaskFolder[];
  /** The snapshots of the cases' `files`, by their folders. Filled in as the cases are packed. */
  caseFiles: Map<string, Tree>;
  uploads: UploadSet;
  /** The climb that `--from` names. */
  earlier: EarlierClimb | null;
  /** Notices for the run's report. Each step of the submission may add to them. */
  notices: string[];
}
