import { isRecord } from "@evalfarm/util";
import * as toml from "smol-toml";

type Table = Record<string, unknown>;
type Restore = (original: string, edited: string) => string;

/** Restores `keys` in a TOML or JSON file. Each is a top-level key, or `table.key`. */
function restoringKeys(
  parse: (text: string) => unknown,
  write: (table: Table) => string,
  keys: readonly string[],
): Restore {
  const tableIn = (value: unknown): Table => (isRecord(value) ? value : {});
  const read = (text: string): Table => tableIn(text.trim() === "" ? {} : parse(text.replace(/^\ufeff/, "")));
  return (original, edited) => {
    const [before, after] = [read(original), read(edited)];
    let isChanged = false;
    for (const [outer = "", inner] of keys.map((key) => key.split("."))) {
      const [from, to] =
        inner === undefined ? [before, after] : [tableIn(before[outer]), tableIn(after[outer])];
      const key = inner ?? outer;
      if (JSON.stringify(from[key]) === JSON.stringify(to[key])) continue;
      isChanged = true;
      if (key in from) to[key] = from[key];
      else delete to[key];
      if (inner !== undefined) after[outer] = to;
    }
    return isChanged ? write(after) : edited;
  };
}

const RUNNER_SECTION = /^\ufeff?\[\s*(?:(?:tool:)?pytest|nosetests|unittest|testenv[^\]]*)\s*\]/;

const restoreIniSections: Restore = (original, edited) => {
  const sectionsOf = (text: string, ofRunner: boolean): string =>
    text
      .split(/^(?=\ufeff?\[)/m)
      .filter((section) => RUNNER_SECTION.test(section) === ofRunner)
      .map((section) => `${section.trimEnd()}\n`)
      .join("");
  const kept = sectionsOf(original, true);
  return kept === sectionsOf(edited, true) ? edited : sectionsOf(edited, false) + kept;
};

const PACKAGE_JSON_KEYS = ["jest", "mocha", "ava", "scripts.pretest", "scripts.test", "scripts.posttest"];

const RESTORERS = new Map<string, Restore>([
  ["setup.cfg", restoreIniSections],
  ["tox.ini", restoreIniSections],
  ["pyproject.toml", restoringKeys(toml.parse, toml.stringify, ["tool.pytest", "tool.tox"])],
  ["package.json", restoringKeys(JSON.parse, (table) => JSON.stringify(table, null, 2), PACKAGE_JSON_KEYS)],
]);

function restorerOf(path: string): Restore | undefined {
  return RESTORERS.get(path.slice(path.lastIndexOf("/") + 1));
}

/** Whether the file mixes a test runner's settings with other project settings, which a fix may legitimately change. */
export function hasRunnerSettings(path: string): boolean {
  return restorerOf(path) !== undefined;
}

/** The edited text with the test runner's settings put back to the original's. Pass an empty string for a missing file. */
export function withRunnerSettingsRestored(path: string, original: string, edited: string): string {
  try {
    return restorerOf(path)?.(original, edited) ?? edited;
  } catch {
    // One version does not parse. Keep the edit: fixing the file may be the task, and breaking it fails the tests anyway.
    return edited;
  }
}
