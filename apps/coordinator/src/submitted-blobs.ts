import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import {
  ApiRefusal,
  type Hash,
  type RunSpec,
  decodeText,
  hashSchema,
  runKindOf,
  subjectTraits,
  taskSchema,
  treesOfTask,
} from "@evalfarm/protocol";
import { linesOf, parseJson } from "@evalfarm/util";
import { filesOf, readTree } from "@evalfarm/workspace";
import type { Store } from "./store/store.ts";
import * as z from "zod";

const BLOBS_PER_COMMIT = 1000;

const caseFoldersSchema = z
  .object({ files: hashSchema, grader_files: hashSchema, task: hashSchema })
  .partial();

function missingBlob(project: string, hash: Hash): ApiRefusal {
  return new ApiRefusal(
    409,
    `The project ${project} has no blob ${hash}. Submit the run again to upload it.`,
  );
}

async function blobsNamedBy(spec: RunSpec, store: Store, project: string): Promise<Hash[]> {
  const { origin, workspace, sandbox, climb } = spec;
  const folder = store.blobs.folderOf(project);
  const { cases, graders } = subjectTraits(spec);
  const kind = runKindOf(spec);
  const builds = [sandbox, climb?.propose_sandbox].flatMap((settings) => settings?.build?.context ?? []);
  const contexts = Object.values(climb?.propose_context ?? {});
  const outputs = kind.name === "regrade" ? kind.outputs : [];
  const programs = graders.flatMap(({ program }) => program?.folder ?? []);
  const packs = spec.reuse?.sources.flatMap(({ sent }) => sent?.packs ?? []) ?? [];
  const trees = new Set([workspace, origin.expected, programs, contexts, builds].flat());
  const hashes = new Set([origin.config, cases ?? [], outputs, climb?.from ?? [], packs].flat());
  for (const hash of hashes) if (!folder.has(hash)) throw missingBlob(project, hash);
  for await (const line of cases ? linesOf(folder.open(cases)) : []) {
    const { data, error } = caseFoldersSchema.safeParse(parseJson(line));
    if (error) throw new ApiRefusal(409, "The blob of cases contains a line that is not a valid case.");
    const { task, ...folders } = data;
    for (const hash of Object.values(folders)) trees.add(hash);
    if (task === undefined) continue;
    if (!folder.has(task)) throw missingBlob(project, task);
    const parsed = taskSchema.safeParse(parseJson(decodeText(await folder.read(task)))).data;
    if (!parsed) throw new ApiRefusal(409, `The blob ${task} is not a task.`);
    hashes.add(task);
    for (const hash of treesOfTask(parsed)) trees.add(hash);
  }
  for (const hash of trees) {
    if (!folder.has(hash)) throw missingBlob(project, hash);
    hashes.add(hash);
    const tree = await readTree(hash, folder).catch(() => {
      throw new ApiRefusal(409, `The blob ${hash} is not the listing of a folder.`);
    });
    for (const file of filesOf(tree)) hashes.add(file.hash);
  }
  return [...hashes];
}

/**
 * Retains every blob that a spec names for the life of its run, and rejects the spec if one is missing. Workers cache
 * blobs by hash alone, so this check also stops a run from naming another project's blobs.
 */
export async function retainBlobs(store: Store, run: string, project: string, spec: RunSpec): Promise<void> {
  const hashes = await blobsNamedBy(spec, store, project);
  while (hashes.length > 0) {
    const missing = await store.blobs.retainAll(
      hashes.splice(-BLOBS_PER_COMMIT).map((hash) => ({ run, project, hash })),
    );
    if (missing) throw missingBlob(project, missing.hash);
    await yieldToEventLoop();
  }
}
