import { resolve } from "node:path";
import { readJsonFile } from "@evalfarm/formats";
import { Grader, defaultCheck, defaultLabels, requireClearAnswers, requireKeysUsed } from "@evalfarm/graders";
import {
  type Case,
  type CheckName,
  type CheckSettings,
  type CommandSpec,
  checkSettingsSchema,
  jsonSchema,
} from "@evalfarm/protocol";
import { takeSnapshot } from "@evalfarm/workspace";
import type { Draft } from "./draft.ts";
import { ownFiles } from "./paths.ts";
import { requireScript } from "./preflight.ts";

const DEFAULT_GRADE_TWICE = 10;

type Grading = Pick<CommandSpec, "check" | "grader" | "settings" | "model" | "grade_twice" | "has_tests">;

async function commandOf(
  { config, paths, parcel, credentials }: Draft,
  cases: readonly Case[],
  check: CheckName,
): Promise<CommandSpec["grader"]> {
  const { command } = config.grader;
  if (!command) return null;
  const tree =
    paths.grader === undefined ? [] : await takeSnapshot(paths.grader, { ignore: [], omit: ownFiles(paths) });
  // Otherwise its script may come with a case, or be the repository's own.
  if (cases.every((item) => !item.grader_files && (item.check ?? check) !== "tests")) {
    requireScript("grader.command", command, tree, paths.grader ?? "grader.dir, which is not set,");
  }
  const root = paths.grader ?? paths.base;
  return { command, folder: parcel.addSnapshot(root, credentials.apply(root, tree)) };
}

async function settingsOf(
  { config: { grader }, paths, cases }: Draft,
  check: CheckName,
): Promise<CheckSettings> {
  const settings = checkSettingsSchema.parse(grader);
  if (typeof settings.schema === "string") {
    settings.schema = await readJsonFile(resolve(paths.base, settings.schema), jsonSchema, "JSON Schema");
  }
  const answers = defaultLabels(cases ?? [], check);
  return answers.length > 0 ? { labels: answers, ...settings } : settings;
}

/**
 * @throws UserError for a [grader] table that leaves the check in doubt, or for the first of the cases that its check could not grade.
 */
export async function gradingOf(draft: Draft, cases: readonly Case[]): Promise<Grading> {
  const { model, upstream, effort, max_tokens, grade_twice = DEFAULT_GRADE_TWICE } = draft.config.grader;
  // All of the cases, so that --case, --limit and exclude_cases change no case's check.
  const all = draft.allCases;
  // A resumed run's check is settled.
  if (!draft.isResumed) {
    requireKeysUsed(draft.config.grader, all);
    requireClearAnswers(draft.config.grader, draft.cases ?? []);
  }
  const check = defaultCheck(draft.config.grader, all);
  const grading = {
    check,
    grader: await commandOf(draft, cases, check),
    settings: await settingsOf(draft, check),
    model: model && upstream ? { model, upstream, effort, max_tokens } : null,
    grade_twice,
    has_tests: cases.some((item) => (item.check ?? check) === "tests"),
  };
  const grader = new Grader(grading);
  for (const item of cases) await grader.gradingOf(item);
  return grading;
}
