import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test, vi } from "vitest";
import { applyTree, recoverApply, writeJournal } from "./apply.ts";
import { BlobFolder } from "./blob-folder.ts";
import { takeSnapshot } from "./snapshot.ts";
import { editsBetween } from "./trees.ts";

type Files = Record<string, string>;

function folderWith(files: Files) {
  const root = mkdtempSync(join(tmpdir(), "apply-test-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}

function contentOf(root: string): Files {
  const files = readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [path.slice(root.length + 1), readFileSync(path, "utf8")]));
}

async function versions(old: Files, kept: Files) {
  const blobs = new BlobFolder(folderWith({}));
  for (const content of new Set(Object.values(kept))) await blobs.write(content);
  const root = folderWith(old);
  const before = await takeSnapshot(root);
  return { root, blobs, before, after: await takeSnapshot(folderWith(kept)) };
}

const OLD = { gone: "1", "was-file": "1", a: "1", "sub/b": "1" };
const KEPT = { a: "2", "sub/b": "2", "was-file/c": "2" };

/** The workspace as a power cut leaves it, after this many of the journal's moves. */
async function crashedAfter(moves: number) {
  const { root, blobs, before, after } = await versions(OLD, KEPT);
  const edits = editsBetween(before, after);
  await writeJournal(root, { before: [...before], edits }, blobs);
  for (const [index, { kind, path }] of edits.slice(0, moves).entries()) {
    const [target, slot] = [join(root, path), join(root, ".evalfarm-apply", String(index))];
    mkdirSync(dirname(target), { recursive: true });
    if (kind === "deleted") renameSync(target, slot);
    else renameSync(slot, target);
  }
  return root;
}

test.for([0, 1, 2, 3, 4, 5])("a change that crashed after %i moves is carried through", async (moves) => {
  const root = await crashedAfter(moves);
  expect(await recoverApply(root)).toHaveLength(5);
  expect(contentOf(root)).toEqual(KEPT);
});

test("recovery does not overwrite an edit that the user made after the crash", async () => {
  const root = await crashedAfter(3);
  writeFileSync(join(root, "sub/b"), "mine");
  await expect(recoverApply(root)).rejects.toThrow("sub/b changed since");
  expect(contentOf(root)).toMatchObject({ "sub/b": "mine" });
});

test("recovery keeps the old version if the user has restored it", async () => {
  const root = await crashedAfter(3);
  for (const [path, content] of Object.entries(OLD)) writeFileSync(join(root, path), content);
  expect([await recoverApply(root), contentOf(root)]).toEqual([[], OLD]);
});

test("a journal that came with a repository cannot write a git hook", async () => {
  const { root, blobs, after } = await versions({ ".git/HEAD": "" }, { hook: "x" });
  await writeJournal(root, { before: [], edits: [{ ...after[0]!, path: ".git/hooks/post-commit" }] }, blobs);
  await expect(recoverApply(root)).rejects.toThrow("not as evalfarm left it");
  expect(readdirSync(join(root, ".git"))).toEqual(["HEAD"]);
});

test("a failure while staging changes nothing, and staged files that a crash left are removed", async () => {
  const { root, before, after } = await versions(OLD, KEPT);
  const empty = new BlobFolder(folderWith({}));
  await expect(applyTree(root, before, after, empty)).rejects.toThrow();
  expect(contentOf(root)).toEqual(OLD);

  const crashed = folderWith({ ...OLD, ".evalfarm-staging-1/0": "2" });
  expect([await recoverApply(crashed), contentOf(crashed)]).toEqual([[], OLD]);
});

test("once one file has changed, killing the command's whole process group does not stop the rest", async () => {
  const many = (content: string) =>
    Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`rules/${1000 + index}`, content]));
  const { root, before, after } = await versions(many("old"), many("new"));
  const outfile = join(folderWith({}), "apply.cjs");
  const contents = `require("./apply.ts").applyTree(...${JSON.stringify([root, before, after])}, { read: async () => "new" })`;
  buildSync({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    platform: "node",
    outfile,
  });

  const command = spawn(process.execPath, [outfile], { detached: true, stdio: "ignore" });
  const deadline = Date.now() + 60_000;
  while (readFileSync(join(root, "rules/1000"), "utf8") === "old" && Date.now() < deadline);
  process.kill(-command.pid!, "SIGKILL");
  await once(command, "exit");

  await vi.waitFor(() => expect(contentOf(root)).toEqual(many("new")), 30_000);
});
