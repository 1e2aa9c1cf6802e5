// Applies a climb's edits to the user's files atomically. No file system can replace several files in one step, so the new
// files are staged in a folder, one rename turns it into a journal, and from then on the change completes even after a crash.
import { randomUUID } from "node:crypto";
import { type Stats, constants, existsSync } from "node:fs";
import * as fs from "node:fs/promises";
import { join } from "node:path";
import { type Blobs, type Edit, type Tree, editSchema, treeSchema } from "@evalfarm/protocol";
import { UserError, foldersAbove, listSome, parseOwnJson } from "@evalfarm/util";
import pMap from "p-map";
import * as z from "zod";
import { conflictingPaths, isApplied, statOrNull } from "./apply-conflicts.ts";
import { moveAll } from "./apply-moves.ts";
import { isAlwaysExcluded } from "./exclusions.ts";
import { byPath, editsBetween } from "./trees.ts";

type ApplyOutcome = { kind: "applied" | "conflict"; paths: string[] };

const STAGING_PREFIX = ".evalfarm-staging-";
const JOURNAL = ".evalfarm-apply";
const PLAN_FILE = "plan.json";

/** The journal's file `n` has the new content of `edits[n]`. For a deletion, the old file is moved to that name. */
const planSchema = z.object({
  before: treeSchema,
  // A cloned repository could contain a forged journal, which must not be able to write into .git.
  edits: z.array(editSchema.refine(({ path }) => !isAlwaysExcluded(path))),
});
type Plan = z.infer<typeof planSchema>;

/** The nearest existing folder above `path`. Throws if a rename into it would fail, which would leave the change half applied. */
async function writableParent(root: string, path: string): Promise<Stats> {
  let parent = root;
  for (const folder of foldersAbove(path).toSorted()) {
    if ((await statOrNull(join(root, folder)))?.isDirectory()) parent = join(root, folder);
  }
  await fs.access(parent, constants.W_OK);
  const stats = await fs.stat(parent);
  if (stats.dev !== (await fs.stat(root)).dev) throw new Error(`${parent} is on another file system`);
  return stats;
}

async function stageFile(path: string, content: Uint8Array, executable: boolean, like: Stats): Promise<void> {
  const mode = like.isFile() ? like.mode : 0o644;
  await fs.writeFile(path, content, { mode, flush: true });
  // Keep the file's owner when run under sudo. For other users chown fails, which is harmless.
  await fs.chown(path, like.uid, like.gid).catch(() => undefined);
  await fs.chmod(path, executable ? mode | ((mode & 0o444) >> 2) : mode & ~0o111);
}

/** Stages the new files and commits the journal, without changing any of the user's files. */
export async function writeJournal(root: string, plan: Plan, blobs: Blobs): Promise<void> {
  const staging = join(root, `${STAGING_PREFIX}${randomUUID()}`);
  const stage = async (edit: Edit, index: number): Promise<void> => {
    const parent = await writableParent(root, edit.path);
    if (edit.kind !== "file") return;
    const like = (await statOrNull(join(root, edit.path))) ?? parent;
    await stageFile(join(staging, String(index)), await blobs.read(edit.hash), edit.executable, like);
  };
  await fs.mkdir(staging);
  try {
    await pMap(plan.edits, stage, { concurrency: 8 });
    await fs.writeFile(join(staging, PLAN_FILE), JSON.stringify(plan), { flush: true });
    await fs.rename(staging, join(root, JOURNAL));
  } finally {
    await fs.rm(staging, { recursive: true, force: true, maxRetries: 3 });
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
 * Completes a change that a crash interrupted, so that no run reads a half-applied version. Returns the changed paths.
 * @throws UserError if the user has changed those files since.
 */
export async function recoverApply(root: string): Promise<string[]> {
  for (const name of await fs.readdir(root).catch(() => [])) {
    if (!name.startsWith(STAGING_PREFIX)) continue;
    // Rename before deleting: if its writer is still running, it must not commit a half-deleted folder as a journal.
    const discarded = join(root, `${STAGING_PREFIX}${randomUUID()}`);
    await fs.rename(join(root, name), discarded).catch(() => undefined);
    await fs.rm(discarded, { recursive: true, force: true });
  }
  const journal = join(root, JOURNAL);
  const text = await fs.readFile(join(journal, PLAN_FILE), "utf8").catch(() => null);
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
    await fs.rm(journal, { recursive: true });
    return [];
  }
  // Check again: the detached process that moves the files outlives a killed command, and may be running right now.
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

/** Changes a folder from `before` to `after`. Changes nothing if the user has since modified any of the affected files. */
export async function applyTree(
  root: string,
  before: Tree,
  after: Tree,
  blobs: Blobs,
): Promise<ApplyOutcome> {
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
