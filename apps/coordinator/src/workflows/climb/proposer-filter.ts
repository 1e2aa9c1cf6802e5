import type { Case, ClimbSpec, Hash } from "@evalfarm/protocol";
import { type Json, type Matcher, foldersAbove, listSome } from "@evalfarm/util";
import { hiddenPaths, readTree, writeTree } from "@evalfarm/workspace";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { LeakGuard, Subject } from "../../subjects/subject.ts";
import { withFileTexts } from "./case-files.ts";
import { appCredentials, credentialRedactor } from "./credential-filter.ts";

/** Keeps held-out cases, sealed cases and credentials from the proposer. */
export interface ProposerFilter extends Pick<LeakGuard, "detector" | "detectors"> {
  /** Workspace paths that the proposer neither sees nor may write. */
  hidden: ReadonlySet<string>;
  /** The `propose_context` folders, filtered in the same way. */
  context: Record<string, Hash>;
  /** Host paths that show as empty in the proposer's sandbox. */
  masks: string[];
  /** Applied to everything that the app has written, before the proposer reads it. */
  redactOutput(value: Json): Json;
}

/** Matches these paths, and all that lies below them. */
function withinAny(paths: readonly string[] = []): Matcher {
  const listed = new Set(paths);
  return (path) => listed.has(path) || foldersAbove(path).some((folder) => listed.has(folder));
}

/** Works out what to hide from the proposer, and tells the user. */
export async function buildProposerFilter(
  run: WorkflowRun,
  spec: ClimbSpec,
  subject: Pick<Subject, "leakGuard">,
  cases: readonly Case[],
): Promise<ProposerFilter> {
  const { blobs } = run;
  const { withheld } = run.spec;
  const workspace = await readTree(run.spec.workspace, blobs);
  const guard = subject.leakGuard(spec, await withFileTexts(run, cases, workspace));
  const { paths: revealing, warnings } = await guard.searchWorkspace(workspace);
  const withheldPaths = workspace.map(({ path }) => path).filter(withinAny(withheld?.workspace));
  const hidden = hiddenPaths(workspace, spec, new Set([...revealing, ...withheldPaths]));

  const context: ProposerFilter["context"] = {};
  const allHidden = [...hidden];
  const isWithheld = withinAny(withheld?.context);
  for (const [name, hash] of Object.entries(spec.propose_context)) {
    const tree = await readTree(hash, blobs);
    const paths = new Set([
      ...(await guard.searchContext(tree)),
      ...tree.map(({ path }) => path).filter((path) => isWithheld(`${name}/${path}`)),
    ]);
    const visible = tree.filter((entry) => !paths.has(entry.path));
    context[name] = await writeTree(visible, blobs);
    for (const path of paths) allHidden.push(`${name}/${path}`);
  }

  if (allHidden.length > 0) run.notice(`Hidden from the proposer: ${listSome(allHidden)}`);
  const exposed = [...revealing].filter((path) => !hidden.has(path));
  if (exposed.length > 0) {
    run.notice(
      `The proposer can read held-out or sealed text in the allowed ${listSome(exposed)}. Take it out: a case's whole text there bars a merge.`,
    );
  }
  run.notice(...warnings);
  const redactCredentials = credentialRedactor(await appCredentials(run, workspace), cases);
  return {
    detector: guard.detector,
    detectors: guard.detectors,
    hidden,
    context,
    masks: [...run.spec.masks, ...(withheld?.masks ?? [])],
    redactOutput: (value) => redactCredentials(guard.redactOutput(value)),
  };
}
