import { resolve } from "node:path";
import { readJsonFile } from "@evalfarm/formats";
import {
  type GradingSpec,
  RunGraders,
  defaultCheck,
  graderOf,
  requireKeysUsed,
  requireUnambiguousExpected,
  resolveSettings,
} from "@evalfarm/graders";
import { type Case, type CommandSpec, jsonSchema } from "@evalfarm/protocol";
import { takeSnapshot } from "@evalfarm/workspace";
import type { RunDraft } from "./draft.ts";
import { ownFiles } from "./paths.ts";
import { requireScript } from "./preflight.ts";

const DEFAULT_GRADE_TWICE = 10;

/** @param mustHaveScript false if the command's script may come from a case's `grader_files` or from the workspace. */
async function snapshotGrader(
  { config, paths, uploads, credentials }: RunDraft,
  mustHaveScript: boolean,
): Promise<GradingSpec["grader"]> {
  const { command } = config.grader;
  if (!command) return null;
  const tree = paths.grader === undefined ? [] : await takeSnapshot(paths.grader, { omit: ownFiles(paths) });
  if (mustHaveScript) {
    requireScript("grader.command", command, tree, paths.grader ?? "grader.dir, which is not set,");
  }
  const root = paths.grader ?? paths.base;
  return { command, folder: uploads.addSnapshot(root, credentials.apply(root, tree)) };
}

/** @throws UserError for an ambiguous `[grader]` table, or for the first case that its grader cannot grade. */
export async function gradingOf(
  draft: RunDraft,
  cases: readonly Case[],
): Promise<GradingSpec & Pick<CommandSpec, "grade_twice" | "has_tests">> {
  const table = draft.config.grader;
  const { model, upstream, effort, max_tokens, grade_twice = DEFAULT_GRADE_TWICE } = table;
  // A resumed run already has its check, which these rules cannot change.
  if (!draft.isResumed) {
    requireKeysUsed(table, draft.allCases);
    requireUnambiguousExpected(table, draft.cases ?? []);
  }
  // Inferred from all the cases, so that --case, --limit and exclude_cases do not change a case's check.
  const check = defaultCheck(table, draft.allCases);
  const gradesChanges = cases.some((item) => graderOf(item, check).gradesChanges);
  const grading = {
    check,
    grader: await snapshotGrader(draft, !gradesChanges && cases.every((item) => !item.grader_files)),
    settings: await resolveSettings(table, draft.cases ?? [], check, (path, noun) =>
      readJsonFile(resolve(draft.paths.base, path), jsonSchema, noun),
    ),
    model: model && upstream ? { model, upstream, effort, max_tokens } : null,
    grade_twice,
    has_tests: gradesChanges,
  };
  const graders = new RunGraders(grading);
  for (const item of cases) await graders.prepare(item);
  return grading;
}
