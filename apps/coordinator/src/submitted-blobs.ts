import {
  ApiRefusal,
  type Hash,
  type RunSpec,
  decodeText,
  hashSchema,
  runKindOf,
  subjectTraits,
  taskSchema,
  treeSchema,
  treesOfTask,
} from "@evalfarm/protocol";
import { linesOf, parseJson } from "@evalfarm/util";
import { filesOf } from "@evalfarm/workspace";
import pMap from "p-map";
import { PARALLEL_BLOBS, missingBlob } from "./store/blobs.ts";
import type { Store } from "./store/store.ts";
import * as z from "zod";

const caseFoldersSchema = z
  .object({ files: hashSchema, grader_files: hashSchema, task: hashSchema })
  .partial();

async function blobsNamedBy(spec: RunSpec, store: Store, project: string): Promise<Hash[]> {
  const { origin, workspace, sandbox, climb } = spec;
  const blobs = store.blobs.ofProject(project);
  const { cases, graders } = subjectTraits(spec);
  const kind = runKindOf(spec);
  const builds = [sandbox, climb?.propose_sandbox].flatMap((settings) => settings?.build?.context ?? []);
  const contexts = Object.values(climb?.propose_context ?? {});
  const outputs = kind.name === "regrade" ? kind.outputs : [];
  const programs = graders.flatMap(({ program }) => program?.folder ?? []);
  const packs = spec.reuse?.sources.flatMap(({ sent }) => sent?.packs ?? []) ?? [];
  const trees = new Set([workspace, origin.expected, programs, contexts, builds].flat());
  const hashes = new Set([origin.config, cases ?? [], outputs, climb?.from ?? [], packs].flat());
  const tasks = new Set<Hash>();
  for await (const line of cases ? linesOf(blobs.open(cases)) : []) {
    const { data, error } = caseFoldersSchema.safeParse(parseJson(line));
    if (error) throw new ApiRefusal(409, "The blob of cases contains a line that is not a valid case.");
    const { task, ...folders } = data;
    for (const hash of Object.values(folders)) trees.add(hash);
    if (task !== undefined) tasks.add(task);
  }
  async function addTask(hash: Hash): Promise<void> {
    const task = taskSchema.safeParse(await read(hash)).data;
    if (!task) throw new ApiRefusal(409, `The blob ${hash} is not a task.`);
    for (const tree of treesOfTask(task)) trees.add(tree);
  }
  async function addTree(hash: Hash): Promise<void> {
    const tree = treeSchema.safeParse(await read(hash)).data;
    if (!tree) throw new ApiRefusal(409, `The blob ${hash} is not the listing of a folder.`);
    for (const file of filesOf(tree)) hashes.add(file.hash);
  }
  async function read(hash: Hash): Promise<unknown> {
    hashes.add(hash);
    return parseJson(decodeText(await blobs.read(hash)));
  }
  await pMap(tasks, addTask, { concurrency: PARALLEL_BLOBS });
  await pMap(trees, addTree, { concurrency: PARALLEL_BLOBS });
  return [...hashes];
}

/**
 * Retains every blob that a spec names for the life of its run, and rejects the spec if one is missing. Workers cache
 * blobs by hash alone, so this check also stops a run from naming another project's blobs.
 */
export async function retainBlobs(store: Store, run: string, project: string, spec: RunSpec): Promise<void> {
  const hashes = await blobsNamedBy(spec, store, project);
  const { index } = store.blobs;
  while (!(await index.retain(run, project, hashes))) {
    const [missing] = await index.missing(project, hashes);
    if (missing) throw missingBlob(project, missing);
  }
}
