import { CaseText, suiteTexts } from "@evalfarm/decision";
import type { Case, ClimbSpec, FileEntry, Hash, Leak, Tree } from "@evalfarm/protocol";
import { type Json, type Matcher, MIB, pluralize, foldersAbove, listSome, pathMatcher } from "@evalfarm/util";
import {
  allowMatcher,
  filesOf,
  hiddenPaths,
  isNamedIn,
  readTree,
  searchTree,
  textWindows,
  writeTree,
} from "@evalfarm/workspace";
import type { Run } from "../../run.ts";
import { appCredentials, credentialRedactor } from "./credential-filter.ts";
import { allowedFiles } from "./handover.ts";
import { unseenTestFiles } from "./unseen-tests.ts";

/** A test file is read this far for the names in it. */
const MAX_TEST_BYTES = 4 * MIB;

/** What stands between the proposer and the held-out and sealed cases. */
export interface Secrets {
  caseText: CaseText;
  /** That, and for a suite also its inputs without their template: what is hidden and redacted. */
  texts: readonly CaseText[];
  /** Workspace paths that the proposer neither sees nor may write. */
  hidden: ReadonlySet<string>;
  /** The `propose_context` folders, filtered in the same way. */
  context: Record<string, Hash>;
  /** Host paths that show as empty in the proposer's sandbox. */
  masks: string[];
  /** For all that the app has written, before the proposer reads it. */
  redactCredentials(this: void, value: Json): Json;
}

/** Matches these paths, and all that lies below them. */
function withinAny(paths: readonly string[] = []): Matcher {
  const listed = new Set(paths);
  return (path) => listed.has(path) || foldersAbove(path).some((folder) => listed.has(folder));
}

/** A test runner's report names its tests and records none of their text, so their files are found by name. */
function holdingUnseenTests(
  run: Run,
  spec: ClimbSpec,
  tree: Tree,
  cases: readonly Case[],
  command: readonly string[],
): Promise<Set<string>> {
  const [isAllowed, isListed] = [allowMatcher(spec.allow), pathMatcher(spec.propose_sees ?? [])];
  const read = async (file: FileEntry): Promise<string> => {
    let text = "";
    for await (const window of textWindows(file, run.blobs.open(file.hash), MAX_TEST_BYTES)) text += window;
    return text;
  };
  return unseenTestFiles(filesOf(tree), read, {
    tests: cases.filter(({ id, input }) => input === id),
    command,
    isWanted: (path) => isAllowed(path) || isListed(path) || isNamedIn(spec.propose, path),
  });
}

async function holdingUnseenText(run: Run, tree: Tree, texts: readonly CaseText[]): Promise<Set<string>> {
  const find = (text: string): Leak[] => texts.flatMap((caseText) => caseText.unseenIn(text));
  return new Set((await searchTree(tree, (file) => run.blobs.open(file.hash), find)).keys());
}

/** Says where the search for case text may have missed a file. */
function blindSpots(
  run: Run,
  spec: ClimbSpec,
  unseen: number,
  unsearchable: number,
  found: number,
): string[] {
  const tooShort = `${unsearchable} of ${pluralize(unseen, "unseen case")} have too little text to search for`;
  if (run.spec.evaluation.form === "run") {
    const cure = "Leave any such file out with ignore, and list what the proposer needs in propose_sees.";
    return unsearchable > 0
      ? [`${tooShort}, so a workspace file with their answers would go unnoticed. ${cure}`]
      : [];
  }
  if (spec.propose_sees || (unsearchable === 0 && found > 0)) return [];
  const cause = unsearchable > 0 ? tooShort : "The text of the unseen cases was found in no workspace file";
  return [
    `${cause}, so a file with their answers may not be hidden. List what the proposer needs in propose_sees.`,
  ];
}

/** Works out what to hide, and tells the user. */
export async function findSecrets(run: Run, spec: ClimbSpec, cases: readonly Case[]): Promise<Secrets> {
  const { blobs } = run;
  const isSuite = run.spec.evaluation.form === "evaluate";
  const texts = isSuite
    ? suiteTexts(cases, spec.leak_min_chars)
    : ([new CaseText(cases, spec.leak_min_chars)] as const);
  const [caseText] = texts;
  const workspace = await readTree(run.spec.workspace, blobs);
  const { withheld, evaluation } = run.spec;
  // A `run` workspace was searched before it was submitted.
  const quoting = isSuite ? await holdingUnseenText(run, workspace, texts) : [];
  const tests = isSuite
    ? await holdingUnseenTests(run, spec, workspace, cases, evaluation.command)
    : new Set<string>();
  const telling = new Set([...quoting, ...tests]);
  const withheldPaths = workspace.map(({ path }) => path).filter(withinAny(withheld?.workspace));
  const hidden = hiddenPaths(workspace, spec, new Set([...telling, ...withheldPaths]));

  const context: Secrets["context"] = {};
  const allHidden = [...hidden];
  const isWithheld = withinAny(withheld?.context);
  for (const [name, hash] of Object.entries(spec.propose_context)) {
    const tree = await readTree(hash, blobs);
    const paths = new Set([
      ...(await holdingUnseenText(run, tree, texts)),
      ...(isSuite ? await holdingUnseenTests(run, spec, tree, cases, []) : []),
      ...tree.map(({ path }) => path).filter((path) => isWithheld(`${name}/${path}`)),
    ]);
    context[name] = await writeTree(
      tree.filter((entry) => !paths.has(entry.path)),
      blobs,
    );
    for (const path of paths) allHidden.push(`${name}/${path}`);
  }

  if (allHidden.length > 0) run.notice(`Hidden from the proposer: ${listSome(allHidden)}`);
  const exposed = [...telling].filter((path) => !hidden.has(path));
  if (exposed.length > 0) {
    run.notice(
      `The proposer can read held-out or sealed text in the allowed ${listSome(exposed)}. Take it out: a case's whole text there bars a merge.`,
    );
  }
  const unseen = cases.filter((item) => item.split !== "tuning").length;
  if (tests.size === 0) {
    run.notice(...blindSpots(run, spec, unseen, unseen - caseText.searchableUnseenCases, telling.size));
  }
  return {
    caseText,
    texts,
    hidden,
    context,
    masks: [...run.spec.masks, ...(withheld?.masks ?? [])],
    redactCredentials: credentialRedactor(await appCredentials(run, workspace), cases),
  };
}

/** The names and content of all the files that the proposer may edit, as one text. */
export async function editableText(run: Run, spec: ClimbSpec, secrets: Secrets, tree: Hash): Promise<string> {
  const files = allowedFiles(await readTree(tree, run.blobs), spec).filter(
    ({ path }) => !secrets.hidden.has(path),
  );
  let text = "";
  for (const { path, hash } of files) text += `${path}\n${(await run.blobs.read(hash)).toString()}\n`;
  return text;
}
