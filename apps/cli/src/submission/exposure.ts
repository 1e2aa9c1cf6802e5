import type { Mount, RunSpec, Tree } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { requireNoAnswers, requireNoCopyInCaseFiles } from "./answer-check.ts";
import type { CaseSearch } from "./case-search.ts";
import type { RunDraft } from "./draft.ts";
import { mountMasks } from "./mount-masks.ts";
import { diskFiles } from "./scan.ts";
import { withheldInContext, withheldInWorkspace } from "./withheld-files.ts";

interface SandboxInputs {
  mounts: Record<"app" | "proposer", readonly Mount[]>;
  /** The `propose_context` snapshots, by their folders. */
  context: ReadonlyMap<string, Tree>;
  /** The eval's own paths. */
  masks: readonly string[];
}

/**
 * Searches all that a run's sandboxes could read, and works out what to keep from them.
 * @throws UserError where the workspace has answers, or a credential that cannot be withheld.
 */
export async function limitExposure(
  draft: RunDraft,
  search: CaseSearch,
  { mounts, context, masks }: SandboxInputs,
): Promise<Pick<RunSpec, "masks" | "withheld">> {
  const isClimb = draft.kind === "climb";
  const scan = await search.scan(diskFiles(draft.workspace, draft.uploads), search.hasUnseen || isClimb);
  requireNoAnswers(draft, scan, "workspace");
  await requireNoCopyInCaseFiles(draft, search);
  if (scan.unfinished.length > 0) {
    draft.notices.push(
      `The workspace is too large to search whole for answers. Not read to the end: ${pluralize(scan.unfinished.length, "file")}, such as ${scan.unfinished[0]}.`,
    );
  }
  const { everyone, proposer } = await mountMasks(draft, search, mounts, masks);
  if (!isClimb) return { masks: [...masks, ...everyone] };

  const inContext: string[][] = [];
  for (const [folder, tree] of context) inContext.push(await withheldInContext(draft, search, folder, tree));
  const inWorkspace = withheldInWorkspace(draft, scan);
  return {
    masks: [...masks, ...everyone],
    withheld: {
      workspace: [...draft.credentialFiles, ...inWorkspace.workspace],
      with_credentials: [...draft.credentialFiles, ...inWorkspace.with_credentials],
      context: inContext.flat(),
      masks: proposer,
    },
  };
}
