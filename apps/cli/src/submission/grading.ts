import { posix, resolve } from "node:path";
import { readJsonFile } from "@evalfarm/formats";
import {
  RunGraders,
  caseThrough,
  defaultCheck,
  graderOf,
  requireKeysUsed,
  requireUnambiguousExpected,
  resolveSettings,
} from "@evalfarm/graders";
import {
  type Case,
  type CommandSpec,
  type GraderSpec,
  type GraderTable,
  type Hash,
  type Tree,
  graderHeader,
  graderTables,
  jsonSchema,
} from "@evalfarm/protocol";
import { UserError, copyWith } from "@evalfarm/util";
import { hashOf, serialiseTree, takeSnapshot } from "@evalfarm/workspace";
import type { RunDraft } from "./draft.ts";
import { ownFiles } from "./paths.ts";
import { requireScript } from "./preflight.ts";

const DEFAULT_GRADE_TWICE = 10;

async function snapshotOf(dir: string | undefined, { paths, credentials }: RunDraft): Promise<Tree> {
  if (dir === undefined) return [];
  return credentials.apply(dir, await takeSnapshot(dir, { omit: ownFiles(paths) }));
}

/** The hashes of a grader's folder without the scripts of the last other grader, of the last two, and so on. */
function earlierFolders(tree: Tree, table: GraderTable, tables: readonly GraderTable[]): Hash[] {
  const filesOf = ({ command = [] }: GraderTable): string[] => command.map((word) => posix.normalize(word));
  const others = tables.filter((other) => other !== table && other.dir === table.dir);
  return others.map((_, first) => {
    const added = new Set(others.slice(first).flatMap(filesOf));
    for (const own of filesOf(table)) added.delete(own);
    return hashOf(serialiseTree(tree.filter(({ path }) => !added.has(path))));
  });
}

async function graderSpecOf(
  draft: RunDraft,
  chosen: readonly Case[],
  table: GraderTable,
  index: number,
  mayReuse: boolean,
): Promise<GraderSpec> {
  const { config, paths, uploads } = draft;
  const { column, negate } = table;
  // A case's own check applies to the first grader alone.
  const seen = (cases: readonly Case[]): readonly Case[] =>
    column === undefined && index === 0
      ? cases
      : cases.flatMap(
          (item) =>
            caseThrough(column, index > 0 && item.check ? copyWith(item, { check: undefined }) : item) ?? [],
        );
  const [allCases, cases] = [seen(draft.allCases), seen(draft.cases ?? [])];
  if (column !== undefined && allCases.length === 0) {
    throw new UserError(
      `No case has anything in "${column}", the \`column\` of ${graderHeader(table.name)}. Name a column that is not one of a case's own fields.`,
    );
  }
  // A resumed run already has its check, which these rules cannot change.
  if (!draft.isResumed) {
    requireKeysUsed(table, allCases);
    requireUnambiguousExpected(table, cases);
  }
  // Inferred from all the cases, so that --case, --limit and exclude_cases do not change a case's check.
  const check = defaultCheck(table, allCases);

  const { name = null, command, model, upstream, effort, max_tokens } = table;
  const dir = paths.graders[index];
  const tree = command ? await snapshotOf(dir, draft) : [];
  // Otherwise the script may come from a case's `grader_files` or from the workspace.
  if (command && seen(chosen).every((item) => !item.grader_files && !graderOf(item, check).gradesChanges)) {
    requireScript("grader.command", command, tree, dir ?? "grader.dir, which is not set,");
  }
  const { weight = 1, required = false, threshold = 1 } = table;
  const grade_twice =
    table.grade_twice ?? (graderOf({}, check).uses === "embeddings" ? 0 : DEFAULT_GRADE_TWICE);
  return {
    name,
    check,
    settings: await resolveSettings(table, cases, check, (path, noun) =>
      readJsonFile(resolve(paths.base, path), jsonSchema, noun),
    ),
    program: command ? { command, folder: uploads.addSnapshot(dir ?? paths.base, tree) } : null,
    model: model && upstream ? { model, upstream, effort, max_tokens } : null,
    weight,
    required,
    ...(column !== undefined && { column }),
    ...(negate && { negate }),
    threshold,
    grade_twice,
    ...(mayReuse && name && { reuse: { earlier_folders: earlierFolders(tree, table, config.graders) } }),
  };
}

/**
 * @param mayReuse whether a regrade keeps the verdicts of those of `[[graders]]` that have not changed.
 * @throws UserError for an ambiguous grader table, or for the first case that a grader cannot grade.
 */
export async function gradingOf(
  draft: RunDraft,
  cases: readonly Case[],
  mayReuse: boolean,
): Promise<Pick<CommandSpec, "graders" | "has_tests" | "grades_transcripts">> {
  const graders: GraderSpec[] = [];
  for (const [index, table] of graderTables(draft.config).entries()) {
    graders.push(await graderSpecOf(draft, cases, table, index, mayReuse));
  }
  const runGraders = new RunGraders(graders);
  let [has_tests, readsTranscript] = [false, false];
  for (const item of cases) {
    const prepared = await runGraders.prepare(item);
    has_tests ||= prepared.some(({ grader }) => grader.gradesChanges);
    readsTranscript ||= prepared.some(({ grader }) => grader.readsTranscript);
  }
  return { graders, has_tests, ...(readsTranscript && { grades_transcripts: true }) };
}
