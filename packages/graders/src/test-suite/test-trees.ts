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
import { hasRunnerSettings, withRunnerSettingsRestored } from "./runner-settings.ts";
import { TestFiles, mayConfigureTests } from "./test-files.ts";

/** Larger files are not read, and are assumed to have no tests or runner settings. */
const MAX_READ_BYTES = 4 * MIB;

interface Task {
  /** The user's workspace with the case's files. */
  original: Hash;
  /** The folder that the app started in. In a climb it has the proposer's edits, which must not change the tests either. */
  appFolder: Hash;
  edits: readonly Edit[];
  /** The grader's own files, which the app never saw. They are laid on top. */
  hidden: Hash;
  command: readonly string[];
}

interface TestTrees {
  folder: Hash;
  /** Folders whose test runs show which tests must exist: one with no edits, then one with only the edits to code, if there were others. */
  references: Hash[];
  /** The paths whose edits were not applied, or only in part. */
  withheld: string[];
}

function edited(tree: Tree, edits: readonly Edit[]): Tree {
  const touched = byPath(edits);
  const untouched = tree.filter(({ path }) => !touched.has(path));
  const files = edits.filter((edit) => edit.kind === "file");
  return overlaid(untouched, files);
}

async function textOf(entry: Edit | undefined, blobs: Blobs): Promise<string> {
  if (entry?.kind !== "file" || entry.size > MAX_READ_BYTES) return "";
  return decodeText(await blobs.read(entry.hash));
}

/** Builds the folder in which a task's tests run. It has the app's changes to the code, but not those to the tests. */
export async function testTrees(task: Task, blobs: Blobs): Promise<TestTrees> {
  const [original, hidden] = [await readTree(task.original, blobs), await readTree(task.hidden, blobs)];
  const appFolder = task.appFolder === task.original ? original : await readTree(task.appFolder, blobs);
  const edits = editsBetween(original, edited(appFolder, task.edits));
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
    const [oldText, newText] = hasRunnerSettings(path) ? await read(path) : ["", ""];
    const restored = withRunnerSettingsRestored(path, oldText, newText);
    if (restored !== newText) withheld.push(path);
    applied.push(restored === newText ? edit : await writeFileEntry(path, restored, blobs));
  }

  const write = (some: readonly Edit[]): Promise<Hash> =>
    writeTree(overlaid(edited(original, some), hidden), blobs);
  const folder = await write(applied);
  // The tests may not even load on the unedited code, so that reference alone could list too few.
  const codeOnly = applied.filter(({ path }) => !mayConfigureTests(path));
  const references = applied.length > 0 ? [await write([])] : [];
  if (codeOnly.length < applied.length) references.push(await write(codeOnly));
  return { folder, references, withheld };
}
