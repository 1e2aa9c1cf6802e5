import { TestFiles, holdsRunnerSettings, maySteerTests, withRunnerSettingsRestored } from "@evalfarm/graders";
import { type Blobs, type Edit, type Hash, type Tree, decodeText } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import {
  byPath,
  editsBetween,
  filesOf,
  overlaid,
  readTree,
  writeFileEntry,
  writeTree,
} from "@evalfarm/workspace";

/** A larger file is not read, and is taken to hold no tests or settings. */
const MAX_READ_BYTES = 4 * MIB;

interface Task {
  /** The user's workspace with the case's files. */
  original: Hash;
  /** What the app started from. In a climb it has a proposer's edits, which may change the tests no more than the app's. */
  given: Hash;
  edits: readonly Edit[];
  /** The grader's own files, which go on top. */
  hidden: Hash;
  command: readonly string[];
}

interface TestTrees {
  folder: Hash;
  /** The same without any edit, then without those that might steer the runner, where there are such. */
  references: Hash[];
  /** The paths whose edits were left out, wholly or in part. */
  withheld: string[];
}

function edited(tree: Tree, edits: readonly Edit[]): Tree {
  const touched = byPath(edits);
  return overlaid(
    tree.filter(({ path }) => !touched.has(path)),
    edits.filter((edit) => edit.kind === "file"),
  );
}

async function textOf(entry: Edit | undefined, blobs: Blobs): Promise<string> {
  return entry?.kind === "file" && entry.size <= MAX_READ_BYTES
    ? decodeText(await blobs.read(entry.hash))
    : "";
}

/** The folder in which a task's tests run: the app's changes to the code, and none to the tests. */
export async function testTrees(task: Task, blobs: Blobs): Promise<TestTrees> {
  const [original, hidden] = [await readTree(task.original, blobs), await readTree(task.hidden, blobs)];
  const given = task.given === task.original ? original : await readTree(task.given, blobs);
  const edits = editsBetween(original, edited(given, task.edits));
  const [before, after] = [byPath([...hidden, ...original]), byPath(edits)];
  const read = (path: string): Promise<[string, string]> =>
    Promise.all([textOf(before.get(path), blobs), textOf(after.get(path), blobs)]);
  const pathsIn = (tree: Tree): string[] => filesOf(tree).map(({ path }) => path);
  const testFiles = new TestFiles(pathsIn(original), pathsIn(hidden), task.command, read);

  const applied: Edit[] = [];
  const withheld: string[] = [];
  for (const edit of edits) {
    const { path } = edit;
    if (await testFiles.has(path)) {
      withheld.push(path);
      continue;
    }
    const [was, is] = holdsRunnerSettings(path) ? await read(path) : ["", ""];
    const restored = withRunnerSettingsRestored(path, was, is);
    if (restored !== is) withheld.push(path);
    applied.push(restored === is ? edit : await writeFileEntry(path, restored, blobs));
  }

  const write = (some: readonly Edit[]): Promise<Hash> =>
    writeTree(overlaid(edited(original, some), hidden), blobs);
  const folder = await write(applied);
  // On the untouched code the tests may not even load, so that alone could show too few.
  const codeOnly = applied.filter(({ path }) => !maySteerTests(path));
  const references = applied.length > 0 ? [await write([])] : [];
  if (codeOnly.length < applied.length) references.push(await write(codeOnly));
  return { folder, references, withheld };
}
