import { MANIFEST_FILE } from "@evalfarm/formats";
import {
  type App,
  type Case,
  type Hash,
  type RunSpec,
  type SplitFile,
  type Variant,
  isCommand,
  isPrompt,
} from "@evalfarm/protocol";
import { type EarlierOutputs, earlierOutputs } from "@evalfarm/run-folder";
import { UserError, copyWith, listSome } from "@evalfarm/util";
import { withBaselines } from "./baselines.ts";
import { withFolderTrees } from "./case-folders.ts";
import { type CaseChoice, chooseCases } from "./case-set.ts";
import { checkConversations } from "./conversations.ts";
import type { RunDraft } from "./draft.ts";
import { gradingOf } from "./grading.ts";
import { requireScript } from "./preflight.ts";
import { requireSendable } from "./direct-apps.ts";
import { agentsOf, withTasks } from "./tasks.ts";

export interface Evaluation {
  spec: RunSpec["evaluation"];
  defaults: Pick<RunSpec, "repeats" | "timeout_seconds">;
  /** Null for a suite, whose cases are known only once it has run. */
  cases: readonly Case[] | null;
  /** The earlier run's outputs, for a regrade. */
  outputs?: EarlierOutputs;
}

interface Selection extends CaseChoice {
  /** The run folder whose outputs are graded again, and the values of placeholders that it does not give. */
  regrade?: { folder: string; values: Record<string, string> };
  fresh?: boolean;
  variants: readonly Variant[];
}

async function addCases(cases: readonly Case[], draft: RunDraft): Promise<Hash> {
  return addPacked(await withFolderTrees(cases, draft), draft);
}

function addPacked(cases: readonly Case[], { uploads }: RunDraft): Hash {
  return uploads.addJsonLines(cases);
}

/** Sweeps stored by version 0.1.0 took the first cases for `--limit`, not a sample, and must resume with the same cases. */
export async function firstCasesOf(
  draft: RunDraft,
  { case: globs, limit }: CaseChoice,
): Promise<Hash | null> {
  if (!draft.isResumed || !draft.cases || limit === undefined) return null;
  return addCases(chooseCases(draft.cases, { case: globs }, 0).slice(0, limit), draft);
}

async function suiteEvaluation(
  draft: RunDraft,
  command: string[],
  split: SplitFile | null,
  choice: Selection,
): Promise<Evaluation> {
  const { kind, config, paths, workspace } = draft;
  if (choice.regrade) {
    throw new UserError(
      `${paths.config}: regrade needs a config with run and cases, since an evaluate command grades itself.`,
    );
  }
  if (draft.isAudit) {
    throw new UserError(
      `${paths.config}: audit needs a config with run or tasks, since an evaluate command grades itself and no output can be put to its grader. Check its results with eval-health.`,
    );
  }
  if (choice.case || choice.limit) {
    throw new UserError(
      "--case and --limit need the run form: an evaluate command chooses its own cases. Leave them out.",
    );
  }
  if (kind === "climb" && !split && !draft.earlier) {
    throw new UserError(`${paths.config}: a climb with evaluate needs a split. Add held_out = "split.json".`);
  }
  requireScript("evaluate", command, workspace, paths.workspace);
  const { shards, threshold, format, result_suffix, exclude_cases } = config;
  const reading = { threshold, format, result_suffix };
  if (exclude_cases.length > 0) draft.notices.push(`Left out by exclude_cases: ${listSome(exclude_cases)}`);
  const manifest = paths.cases === undefined ? null : await MANIFEST_FILE.read(paths.cases);
  return {
    spec: { form: "evaluate", command, shards, ...reading, split, manifest, exclude_cases },
    defaults: { repeats: 1, timeout_seconds: 3600 },
    cases: null,
  };
}

async function commandEvaluation(draft: RunDraft, command: App, choice: Selection): Promise<Evaluation> {
  const { config, paths, workspace, uploads } = draft;
  const chosen = chooseCases(draft.cases ?? [], choice, config.seed);
  // An earlier run's attempts are matched by the hashes of the cases' files. The checks below read their paths.
  const all = await withFolderTrees(chosen, draft);
  const outputs = choice.regrade && (await earlierOutputs(choice.regrade.folder, all, choice.regrade));
  const packed = await withBaselines(outputs?.cases ?? all, paths);
  const byId = new Map(
    chosen.filter((item) => item.files ?? item.grader_files).map((item) => [item.id, item]),
  );
  const cases = packed.map((item) => {
    const located = byId.get(item.id);
    return located ? copyWith(item, { files: located.files, grader_files: located.grader_files }) : item;
  });
  draft.notices.push(...(outputs?.notices ?? []));
  const hasConversations = checkConversations(draft, command, cases);
  if (!outputs && !draft.isAudit) {
    if (!isCommand(command)) await requireSendable(draft, command, cases);
    else if (cases.every(({ files }) => !files)) requireScript("run", command, workspace, paths.workspace);
  }
  const grading = await gradingOf(draft, cases, outputs !== undefined && !choice.fresh);
  if (grading.has_tests && (config.user || !isCommand(command))) {
    throw new UserError(
      `${paths.config}: the check "tests" grades changed files, so run must be a command, with no [user].`,
    );
  }
  // Equal last replies may end different conversations.
  if (hasConversations) grading.grades_transcripts = true;
  const replay = outputs ? uploads.addText(outputs.lines) : null;
  const { collect, user } = config;
  const caseList = addPacked(packed, draft);
  return {
    spec: { form: "run", command, user, cases: caseList, ...grading, collect, replay, judging: null },
    defaults: { repeats: 3, timeout_seconds: isPrompt(command) ? 300 : 60 },
    cases,
    outputs,
  };
}

async function tasksEvaluation(draft: RunDraft, choice: Selection): Promise<Evaluation> {
  if (choice.regrade) {
    throw new UserError(
      `${draft.paths.config}: a task is verified in the agent's live environment, so it cannot be regraded. Run it again.`,
    );
  }
  const agents = agentsOf(draft, choice.variants);
  const chosen = chooseCases(draft.cases ?? [], choice, draft.config.seed);
  const cases = await withTasks(draft, chosen, Object.values(agents));
  return {
    spec: { form: "tasks", cases: await addCases(cases, draft), agents },
    defaults: { repeats: 1, timeout_seconds: 3600 },
    cases,
  };
}

/** Turns the config's `run`, `evaluate` or `tasks` into the part of the spec that says what is evaluated. */
export function evaluationOf(
  draft: RunDraft,
  split: SplitFile | null,
  choice: Selection,
): Promise<Evaluation> {
  const { run = [], evaluate, tasks } = draft.config;
  if (tasks !== undefined) return tasksEvaluation(draft, choice);
  return evaluate ? suiteEvaluation(draft, evaluate, split, choice) : commandEvaluation(draft, run, choice);
}
