// The cases' own files and attachments: searched for like their inputs, and shown to the proposer if the case fails.
import { isUtf8 } from "node:buffer";
import type { SearchedCase } from "@evalfarm/decision";
import { mediaTypeOf } from "@evalfarm/formats";
import {
  type Case,
  type ClimbSpec,
  type FileEntry,
  type Hash,
  type Tree,
  isPrompt,
  subjectTraits,
} from "@evalfarm/protocol";
import { KIB, MIB, asText, groupBy } from "@evalfarm/util";
import { filesOf, hasCredentialName, hiddenPaths, readTree, writeFileEntry } from "@evalfarm/workspace";
import type { WorkflowRun } from "../../workflow-run.ts";
import { type LeakGuard, filesQuoting } from "../../subjects/subject.ts";

/** The search keeps these texts in memory. */
const SEARCHED_BYTES = { each: 16 * KIB, all: 2 * MIB };
const MAX_SHOWN_FILE_BYTES = 20 * MIB;

export interface CaseFile extends FileEntry {
  /** Set for an image or a PDF. */
  media_type?: string;
}

/** Adds the start of each case's own text files. A file that the workspace or another case has gives nothing away. */
export async function withFileTexts(
  { blobs }: WorkflowRun,
  cases: readonly Case[],
  workspace: Tree,
): Promise<SearchedCase[]> {
  const trees = new Set(cases.flatMap(({ files }) => files ?? []));
  const owners = new Map<Hash, Hash | null>(filesOf(workspace).map(({ hash }) => [hash, null]));
  for (const tree of trees) {
    for (const { hash, size } of filesOf(await readTree(tree, blobs))) {
      if (size <= MIB) owners.set(hash, owners.has(hash) && owners.get(hash) !== tree ? null : tree);
    }
  }
  const texts = new Map<Hash | undefined, string[]>();
  for (const [tree, own] of groupBy([...owners], ([, owner]) => owner)) {
    const share = Math.min(SEARCHED_BYTES.each, SEARCHED_BYTES.all / trees.size / own.length);
    const starts: string[] = [];
    for (const [hash] of own) {
      const content = Buffer.from(await blobs.read(hash));
      if (isUtf8(content) && !mediaTypeOf(content)) {
        starts.push(content.toString("utf8", 0, Math.ceil(share)));
      }
    }
    texts.set(tree, starts);
  }
  return cases.map((item) => (texts.has(item.files) ? { fileTexts: texts.get(item.files), ...item } : item));
}

/** The files of a tuning case that the proposer may read, filtered as the workspace is. */
export async function visibleCaseFiles(
  {
    run,
    spec,
    filter,
  }: { run: WorkflowRun; spec: ClimbSpec; filter: Pick<LeakGuard, "detectors" | "redactOutput"> },
  hash: Hash,
): Promise<CaseFile[]> {
  const { blobs } = run;
  const { app } = subjectTraits(run.spec);
  const tree = filesOf(await readTree(hash, blobs)).filter(({ size }) => size <= MAX_SHOWN_FILE_BYTES);
  // Attachments are not laid over the workspace, so its globs do not apply to them.
  const hidden = app && isPrompt(app) ? new Set() : hiddenPaths(tree, spec);
  const quoting = await filesQuoting(filter.detectors, tree, blobs);
  const visible: CaseFile[] = [];
  for (const file of tree) {
    if (hidden.has(file.path) || quoting.has(file.path) || hasCredentialName(file.path)) continue;
    const content = await blobs.read(file.hash);
    const media_type = mediaTypeOf(content);
    if (media_type || !isUtf8(content)) visible.push({ media_type, ...file });
    else {
      visible.push(await writeFileEntry(file.path, asText(filter.redactOutput(content.toString())), blobs));
    }
  }
  return visible;
}
