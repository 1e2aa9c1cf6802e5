import { execFileSync } from "node:child_process";
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { applyTree } from "./apply.ts";
import { BlobFolder } from "./blob-folder.ts";
import { hashOf } from "./hashing.ts";
import { patchBetween } from "./patch.ts";
import { searchTree } from "./search.ts";
import { takeSnapshot } from "./snapshot.ts";
import { filesOf, serialiseTree } from "./trees.ts";
import { hiddenPaths } from "./proposer-view.ts";

type Files = Record<string, string | Buffer>;

/** A file whose content starts with `#!` is executable. */
function folderWith(files: Files) {
  const root = mkdtempSync(join(tmpdir(), "workspace-test-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode: content.toString().startsWith("#!") ? 0o755 : 0o644 });
  }
  return root;
}

const snapshotOf = (root: string) => takeSnapshot(root);
const listing = async (root: string) => serialiseTree(filesOf(await snapshotOf(root)));

async function versions(before: Files, after: Files) {
  const blobs = new BlobFolder(folderWith({}));
  for (const content of [...Object.values(before), ...Object.values(after)]) await blobs.write(content);
  const [root, wanted] = [folderWith(before), folderWith(after)];
  return { root, wanted, trees: [await snapshotOf(root), await snapshotOf(wanted), blobs] as const };
}

async function expectBothWaysToWork(before: Files, after: Files) {
  const { wanted, trees } = await versions(before, after);
  // A workspace is usually a folder inside a repository.
  const repository = folderWith(
    Object.fromEntries(Object.entries(before).map(([path, content]) => [`workspace/${path}`, content])),
  );
  const root = join(repository, "workspace");
  mkdirSync(root, { recursive: true });
  execFileSync("git", ["init", "--quiet"], { cwd: repository });
  const patch = await patchBetween(...trees);
  const directory = patch.includes("--directory") ? ["--directory=workspace/"] : [];
  execFileSync("git", ["apply", "--allow-empty", "--whitespace=nowarn", ...directory], {
    cwd: root,
    input: patch,
  });
  mkdirSync(root, { recursive: true });
  expect(await listing(root)).toBe(await listing(wanted));
  const other = folderWith(before);
  await applyTree(other, ...trees);
  expect(await listing(other)).toBe(await listing(wanted));
}

test("a snapshot excludes version control, secrets, caches, run folders and ignored paths, and follows no symlink", async () => {
  const left = [
    ".git/HEAD",
    "lib/.git",
    ".env",
    "a/.env.local",
    "a/__pycache__/x.pyc",
    "runs/1/.evalfarm/run.json",
    "runs/1/summary.json",
    "runs/copy/attempts.jsonl",
    "runs/copy/traces/0001.jsonl",
    "cases.csv",
    "big/x",
    "a/b.log",
  ];
  const root = folderWith(
    Object.fromEntries([...left, ".gitignore", "a/environment.py"].map((path) => [path, path])),
  );
  symlinkSync(folderWith({ outside: "" }), join(root, "link"));
  mkdirSync(join(root, "empty"));
  mkdirSync(join(root, "for-output"));

  const tree = await takeSnapshot(root, {
    ignore: ["big/", "*.log"],
    omit: [join(root, "cases.csv"), join(root, "for-output/run")],
  });

  expect(tree.map((entry) => `${entry.kind} ${entry.path}`).sort()).toEqual([
    "empty_folder empty",
    "file .gitignore",
    "file a/environment.py",
    "link link",
  ]);
});

test("git apply on the patch, and applying the tree, both give the later version", async () => {
  const piece = fc.constantFrom(
    "a\n",
    "b\r\n",
    "\n",
    "c",
    "#!",
    "\0",
    "\xe9",
    "--- a/x\n",
    "\\ No newline\n",
    "\r",
  );
  const content = fc.array(piece, { maxLength: 12 }).map((pieces) => Buffer.from(pieces.join(""), "latin1"));
  const files = fc.dictionary(fc.constantFrom("a.md", "sub/b c.md", 'q"uo\\te', "é\n.txt"), content);
  await fc.assert(fc.asyncProperty(files, files, expectBothWaysToWork), { seed: 1, numRuns: 40 });
});

test("a rewrite too large to diff, and a file that becomes a folder or the reverse, still apply", async () => {
  const lines = (word: string) => Array.from({ length: 1500 }, (_, index) => `${word} ${index}`).join("\n");
  await expectBothWaysToWork(
    { big: lines("old"), a: "file", "b/inner": "x" },
    { big: `${lines("new")}\n`, "a/inner": "x", b: "file" },
  );
});

test("nothing is applied if the user has changed one of the files, or a path leads through a symlink", async () => {
  const { root, trees } = await versions({ a: "1", b: "1" }, { a: "2", b: "2", "sub/c": "2" });
  const elsewhere = folderWith({});
  writeFileSync(join(root, "b"), "mine");
  symlinkSync(elsewhere, join(root, "sub"));
  expect(await applyTree(root, ...trees)).toEqual({ kind: "conflict", paths: ["b", "sub/c"] });
  expect([readFileSync(join(root, "a"), "utf8"), readdirSync(elsewhere)]).toEqual(["1", []]);
});

test("a blob whose content does not match its hash is not stored", async () => {
  const blobs = new BlobFolder(folderWith({}));
  await expect(blobs.receive(hashOf("promised"), [Buffer.from("sent")])).rejects.toThrow("changed while");
  expect(blobs.has(hashOf("promised"))).toBe(false);
});

test("a search finds text that straddles two windows of a large file", async () => {
  const hit = { case_id: "h", split: "held_out", role: "input" } as const;
  const open = () =>
    Readable.from([Buffer.from(`${"x".repeat(8_000_000)}nee`), Buffer.from("dle")], {
      objectMode: false,
      highWaterMark: 1,
    });
  const found = await searchTree(await snapshotOf(folderWith({ big: "" })), open, (text) =>
    text.includes("needle") ? [hit] : [],
  );
  expect(found).toEqual(new Map([["big", hit]]));
});

test("with propose_sees, the proposer gets those paths and the allowed ones, except files that contain held-out text", async () => {
  const tree = await snapshotOf(
    folderWith({ "prompt.md": "", "tools/a.py": "", "tools/answers.json": "", "app.py": "" }),
  );
  const rules = { allow: ["prompt.md"], hide: [], propose_sees: ["tools"] };
  expect(hiddenPaths(tree, rules, new Set(["tools/answers.json"]))).toEqual(
    new Set(["app.py", "tools/answers.json"]),
  );
});
