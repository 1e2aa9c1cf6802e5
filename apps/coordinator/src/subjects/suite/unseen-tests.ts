import { posix } from "node:path";
import { SubstringMatcher } from "@evalfarm/decision";
import type { Case, FileEntry } from "@evalfarm/protocol";
import { type Matcher, groupBy } from "@evalfarm/util";
import { isCode, isDependency, isInTestFolder, isMedia, isNamedIn } from "@evalfarm/workspace";

const TEST_NAME =
  /(?:^|\/)(?:test[_.-]|conftest\.)[^/]*$|(?:[_.-](?:tests?|spec)|[a-z\d](?:Tests?|Spec))\.[^/]+$|\.(?:snap|bats|feature)$/;
/** A shorter test name is too likely to appear in unrelated files. */
const MIN_NAME_CHARS = 6;
const WORD = /[\p{L}\p{N}_]+/gu;

export interface SuiteTests {
  /** Tests as JUnit names them: `classname::name`. */
  tests: readonly Pick<Case, "id" | "split">[];
  command: readonly string[];
  /** The files that the proposer is meant to have: those that it may edit or run, or that `propose_sees` lists. */
  isWanted: Matcher;
}

function looksLikeTest(path: string): boolean {
  return isInTestFolder(path) || TEST_NAME.test(path);
}

function withoutExtension(path: string): string {
  return path.replace(/\.[^./]+$/, "");
}

/**
 * Builds a lookup from a JUnit classname to its files. A classname is a path, or a dotted module that may end in a
 * class; either may omit leading folders.
 */
function classFinder(paths: readonly string[]): (classname: string) => string[] {
  const byName = groupBy(paths, (path) => withoutExtension(posix.basename(path)));
  const endingIn = (name: string): string[] =>
    (byName.get(posix.basename(name)) ?? []).filter((path) =>
      `/${withoutExtension(path)}`.endsWith(`/${name}`),
    );
  return (classname) => {
    const parts = classname.split(/[.$]/);
    const modules = parts.map((_, dropped) => parts.slice(0, parts.length - dropped).join("/"));
    const names = isCode(classname) ? [withoutExtension(classname), ...modules] : modules;
    // Node gives every test the classname "test".
    return classname === "test" ? [] : (names.map(endingIn).find((found) => found.length > 0) ?? []);
  };
}

/** A test's name and its parameter ids, each reduced to its words, since source code may quote or escape them. */
function namesOf(id: string): string[] {
  const name = id.replace(/^.*?::/, "");
  return [name, ...name.split(/[[\]]| > |::/)]
    .map(wordsOf)
    .filter((words) => words.length >= MIN_NAME_CHARS + 2);
}

function wordsOf(text: string): string {
  return ` ${text.match(WORD)?.join(" ") ?? ""} `;
}

/**
 * The files that give away a suite's held-out and sealed tests, where its results contain no text to search for:
 * those that define or name such a test, the tests' shared helpers and data, and the files that these load.
 */
export async function unseenTestFiles(
  files: readonly FileEntry[],
  read: (file: FileEntry) => Promise<string>,
  { tests, command, isWanted }: SuiteTests,
): Promise<Set<string>> {
  const own = files.filter(({ path }) => !isDependency(path) && !isMedia(path));
  const filesOfClass = classFinder(own.map(({ path }) => path).filter(isCode));
  const defining = (some: SuiteTests["tests"]): Set<string> =>
    new Set([...new Set(some.map(({ id }) => id.split("::")[0] ?? ""))].flatMap(filesOfClass));
  const [tuning, unseen] = [
    tests.filter(({ split }) => split === "tuning"),
    tests.filter(({ split }) => split !== "tuning"),
  ];
  const [hidden, ofTuning] = [defining(unseen), defining(tuning)];
  if (unseen.length === 0) return hidden;

  const known = new Set(tuning.flatMap(({ id }) => namesOf(id)));
  const unseenNames = new SubstringMatcher(
    new Set(unseen.flatMap(({ id }) => namesOf(id)).filter((name) => !known.has(name))),
  );
  const data = own.filter(({ path }) => !isCode(path) && !isWanted(path));
  const dataByName = groupBy(data, ({ path }) => wordsOf(posix.basename(path)));
  const dataNames = new SubstringMatcher([...dataByName.keys()].filter((name) => name.trim().includes(" ")));

  const loaded: string[] = [];
  for (const file of own) {
    const { path } = file;
    const isTestSide = looksLikeTest(path) || isNamedIn(command, path);
    if (!hidden.has(path) && isWanted(path) && !isTestSide) continue;
    const words = wordsOf(await read(file));
    // A test is often named after the function that it calls, so the app's code may have its name.
    const namesUnseen = (isTestSide || !isCode(path)) && unseenNames.foundIn(words).size > 0;
    if (namesUnseen || (isTestSide && !ofTuning.has(path) && !isWanted(path))) hidden.add(path);
    if (!hidden.has(path) || !isCode(path)) continue;
    for (const name of dataNames.foundIn(words)) {
      loaded.push(...(dataByName.get(name) ?? []).map((found) => found.path));
    }
  }
  return new Set([...hidden, ...loaded]);
}
