// No file system replaces several files in one step. So the new files are staged beside the workspace's,
// one rename turns that folder into a journal, and from then on the change is always carried through.
import { randomUUID } from "node:crypto";
import { type Stats, constants, existsSync } from "node:fs";
import {
  access,
  chmod,
  chown,
  mkdir,
  readFile,
  readdir,
  rename,
  rm,
  stat,
  writeFile,
} from "node:fs/promises";
import { join } from "node:path";
import { type Blobs, type Edit, type FileEntry, type Tree, editSchema, treeSchema } from "@evalfarm/protocol";
import { UserError, foldersAbove, listSome, parseOwnJson } from "@evalfarm/util";
import pMap from "p-map";
import * as z from "zod";
import { conflictingPaths, isApplied, statOrNull } from "./apply-check.ts";
import { moveAll } from "./apply-moves.ts";
import { isNeverShipped } from "./exclusions.ts";
import { byPath, editsBetween } from "./trees.ts";

export type Applied = { kind: "applied"; paths: string[] } | { kind: "conflict"; paths: string[] };

const STAGING_PREFIX = ".evalfarm-staging-";
const JOURNAL = ".evalfarm-apply";
const PLAN_FILE = "plan.json";

/** The journal holds the new content of `edits[n]` as the file `n`. A deleted file is moved there. */
const planSchema = z.object({
  before: treeSchema,
  // A journal could come with a cloned repository, and must not reach into its .git.
  edits: z.array(editSchema.refine(({ path }) => !isNeverShipped(path))),
});
type Plan = z.infer<typeof planSchema>;

/** The nearest folder above `path` that exists. It must take a rename, or the change would stop halfway. */
async function writableParent(root: string, path: string): Promise<Stats> {
  let parent = root;
  for (const folder of foldersAbove(path).toSorted()) {
    if ((await statOrNull(join(root, folder)))?.isDirectory()) parent = join(root, folder);
  }
  await access(parent, constants.W_OK);
  const stats = await stat(parent);
  if (stats.dev !== (await stat(root)).dev) throw new Error(`${parent} is on another file system`);
  return stats;
}

async function stageFile(
  staged: string,
  { executable }: FileEntry,
  content: Uint8Array,
  like: Stats,
): Promise<void> {
  const mode = like.isFile() ? like.mode : 0o644;
  await writeFile(staged, content, { mode, flush: true });
  // Under sudo the file must stay its owner's. Others may not give a file away, and need not.
  await chown(staged, like.uid, like.gid).catch(() => undefined);
  await chmod(staged, executable ? mode | ((mode & 0o444) >> 2) : mode & ~0o111);
}

/** Changes none of the user's files. */
export async function writeJournal(root: string, plan: Plan, blobs: Blobs): Promise<void> {
  const staging = join(root, `${STAGING_PREFIX}${randomUUID()}`);
  const stage = async (edit: Edit, index: number): Promise<void> => {
    const parent = await writableParent(root, edit.path);
    if (edit.kind !== "file") return;
    const like = (await statOrNull(join(root, edit.path))) ?? parent;
    await stageFile(join(staging, String(index)), edit, await blobs.read(edit.hash), like);
  };
  await mkdir(staging);
  try {
    await pMap(plan.edits, stage, { concurrency: 8 });
    await writeFile(join(staging, PLAN_FILE), JSON.stringify(plan), { flush: true });
    await rename(staging, join(root, JOURNAL));
  } finally {
    await rm(staging, { recursive: true, force: true, maxRetries: 3 });
  }
}

function replayJournal(root: string, { edits }: Plan, pending: readonly Edit[]): Promise<void> {
  const journal = join(root, JOURNAL);
  const slots = new Map(edits.map(({ path }, index) => [path, join(journal, String(index))]));
  const moves = pending.map(({ kind, path }) => {
    const [target, slot = ""] = [join(root, path), slots.get(path)];
    return kind === "deleted" ? { from: target, to: slot } : { from: slot, to: target };
  });
  return moveAll(moves, journal);
}

async function pendingEdits(root: string, edits: readonly Edit[]): Promise<Edit[]> {
  const pending: Edit[] = [];
  for (const edit of edits) if (!(await isApplied(root, edit))) pending.push(edit);
  return pending;
}

/**
 * Carries through a change that a crash cut short, so that no run reads half a version. Returns its paths.
 * @throws UserError where the user has changed those files since.
 */
export async function recoverApply(root: string): Promise<string[]> {
  for (const name of await readdir(root).catch(() => [])) {
    if (!name.startsWith(STAGING_PREFIX)) continue;
    // Renamed first: if its writer still lives, it must not make a journal of what is half removed.
    const discarded = join(root, `${STAGING_PREFIX}${randomUUID()}`);
    await rename(join(root, name), discarded).catch(() => undefined);
    await rm(discarded, { recursive: true, force: true });
  }
  const journal = join(root, JOURNAL);
  const text = await readFile(join(journal, PLAN_FILE), "utf8").catch(() => null);
  if (text === null) return [];
  const plan = planSchema.safeParse(parseOwnJson(text)).data;
  if (!plan) throw new UserError(`${journal} is not as evalfarm left it. Check your files, then delete it.`);
  const moved = new Set(
    plan.edits.filter(({ kind }, index) => existsSync(join(journal, String(index))) === (kind === "deleted")),
  );
  const pending = await pendingEdits(root, plan.edits);
  const undone = pending.filter((edit) => moved.has(edit)).map((edit) => edit.path);
  const conflicts = await conflictingPaths(root, plan.before, pending);
  if (undone.length > 0 && pending.length === plan.edits.length) {
    // The user has put the old version back.
    await rm(journal, { recursive: true });
    return [];
  }
  // The process that moves the files outlives a killed command, and may be at work right now.
  const stillPending = new Set((await pendingEdits(root, pending)).map((edit) => edit.path));
  const changed = [...new Set([...undone, ...conflicts])].filter((path) => stillPending.has(path));
  if (changed.length > 0) {
    throw new UserError(
      `A crash left a climb's change half written in ${root}, and ${listSome(changed)} changed since. ` +
        `Bring the files to one version, from that climb's kept/ or original/ folder, then delete ${journal}.`,
    );
  }
  await replayJournal(root, plan, pending);
  return plan.edits.map((edit) => edit.path);
}

/** Turns a folder that held `before` into `after`. If the user has since touched any of those files, changes none. */
export async function applyTree(root: string, before: Tree, after: Tree, blobs: Blobs): Promise<Applied> {
  await recoverApply(root);
  const edits = await pendingEdits(root, editsBetween(before, after));
  const conflicts = await conflictingPaths(root, before, edits);
  if (conflicts.length > 0) return { kind: "conflict", paths: conflicts };
  if (edits.length > 0) {
    const edited = byPath(edits);
    const plan = { before: before.filter(({ path }) => edited.has(path)), edits };
    await writeJournal(root, plan, blobs);
    await replayJournal(root, plan, edits);
  }
  return { kind: "applied", paths: edits.map((edit) => edit.path) };
}
