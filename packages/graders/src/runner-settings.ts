import { isRecord } from "@evalfarm/util";
import * as toml from "smol-toml";

type Table = Record<string, unknown>;
type Restore = (original: string, edited: string) => string;

/** For a structured file. Each key is a top-level one, or a table's name and a key in it. */
function restoringKeys(
  parse: (text: string) => unknown,
  write: (table: Table) => string,
  keys: readonly (readonly [string] | readonly [string, string])[],
): Restore {
  const tableIn = (value: unknown): Table => (isRecord(value) ? value : {});
  const read = (text: string): Table => tableIn(text.trim() === "" ? {} : parse(text.replace(/^\ufeff/, "")));
  return (original, edited) => {
    const [was, is] = [read(original), read(edited)];
    let isChanged = false;
    for (const [outer, inner] of keys) {
      const [from, to] = inner === undefined ? [was, is] : [tableIn(was[outer]), tableIn(is[outer])];
      const key = inner ?? outer;
      if (JSON.stringify(from[key]) === JSON.stringify(to[key])) continue;
      isChanged = true;
      if (key in from) to[key] = from[key];
      else delete to[key];
      if (inner !== undefined) is[outer] = to;
    }
    return isChanged ? write(is) : edited;
  };
}

const restoreIniSections: Restore = (original, edited) => {
  const sectionsOf = (text: string, ofRunner: boolean): string =>
    text
      .split(/^(?=\ufeff?\[)/m)
      .filter(
        (section) =>
          /^\ufeff?\[\s*(?:(?:tool:)?pytest|nosetests|unittest|testenv[^\]]*)\s*\]/.test(section) ===
          ofRunner,
      )
      .map((section) => `${section.trimEnd()}\n`)
      .join("");
  const kept = sectionsOf(original, true);
  return kept === sectionsOf(edited, true) ? edited : sectionsOf(edited, false) + kept;
};

const RESTORERS = new Map<string, Restore>([
  ["setup.cfg", restoreIniSections],
  ["tox.ini", restoreIniSections],
  [
    "pyproject.toml",
    restoringKeys(toml.parse, toml.stringify, [
      ["tool", "pytest"],
      ["tool", "tox"],
    ]),
  ],
  [
    "package.json",
    restoringKeys(JSON.parse, (table) => JSON.stringify(table, null, 2), [
      ["jest"],
      ["mocha"],
      ["ava"],
      ["scripts", "pretest"],
      ["scripts", "test"],
      ["scripts", "posttest"],
    ]),
  ],
]);

function restorerOf(path: string): Restore | undefined {
  return RESTORERS.get(path.slice(path.lastIndexOf("/") + 1));
}

/** Whether the file holds a test runner's settings among a project's others, which a fix may need to change. */
export function holdsRunnerSettings(path: string): boolean {
  return restorerOf(path) !== undefined;
}

/** The edited text with the runner's settings as they were. An absent file is empty. */
export function withRunnerSettingsRestored(path: string, original: string, edited: string): string {
  try {
    return restorerOf(path)?.(original, edited) ?? edited;
  } catch {
    // One of the two does not parse. To mend that may be the task, and to break it fails the tests.
    return edited;
  }
}
