import { realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { declaredSplit } from "@evalfarm/decision";
import { SPLIT_FILE, readConfig, readTaskFolders } from "@evalfarm/formats";
import {
  type Case,
  type Config,
  type DriverChoice,
  type RunSpec,
  SPEC_VERSION,
  type Tree,
  filesNamedBy,
  isCommand,
} from "@evalfarm/protocol";
import { type FolderKind, readEarlierClimb, readHandover } from "@evalfarm/run-folder";
import { UserError, listSome, pathMatcher } from "@evalfarm/util";
import { recoverApply, serialiseTree, takeSnapshot } from "@evalfarm/workspace";
import { requireNoAnswers } from "./answer-check.ts";
import { asAudit } from "./audit.ts";
import { readAppCases } from "./case-folders.ts";
import { CaseSearch } from "./case-search.ts";
import { type CaseChoice, caseSetOf } from "./case-set.ts";
import { climbSpecOf, contextOf, requireAttempts } from "./climb-spec.ts";
import { chooseVariants, stepsDown } from "./variants.ts";
import { CredentialFilter, withoutCredentials } from "./credential-files.ts";
import type { RunDraft } from "./draft.ts";
import { startingPoint } from "./earlier-climb.ts";
import { evaluationOf, firstCasesOf } from "./evaluation.ts";
import { limitExposure } from "./exposure.ts";
import { gateOf } from "./gate.ts";
import { UploadSet } from "./upload-set.ts";
import { type EvalPaths, evalPaths, masksFor, ownFiles } from "./paths.ts";
import { type ProvenanceFlags, readProvenance } from "./provenance.ts";
import { sandboxSettings } from "./sandbox-settings.ts";
import { diskFiles } from "./scan.ts";
import { driverForTasks, sandboxForTasks, usesWorkspace } from "./tasks.ts";
import { warningsAbout } from "./warnings.ts";

const DEFAULT_WINDOW = { local: 256, shared: 2048 };

export interface SubmissionFlags extends CaseChoice, ProvenanceFlags {
  output?: string;
  farm?: string;
  driver?: DriverChoice;
  concurrency?: number;
  repeats?: number;
  variant?: string;
  agent?: string;
  model?: string;
  upstream?: string;
  resume?: boolean;
  dryRun?: boolean;
  from?: string;
  reuse?: string[];
  operatorConfig?: string;
  localModel?: string;
  /** For `regrade`: the run folder whose outputs are graded again. */
  regrade?: string;
  /** For `regrade`: whether unchanged graders run again too. */
  fresh?: boolean;
  /** Set by `audit`. */
  audit?: boolean;
}

/** A run, checked and ready to be sent. */
export interface Submission {
  spec: RunSpec;
  uploads: UploadSet;
  /** The tree that the user's folder must still match for a kept version to be applied. */
  tree: Tree;
  cases: readonly Case[] | null;
  warnings: string[];
}

/** The cases of a case file or of a folder of tasks, with the folders that they name. Null for a suite. */
async function readCaseSource(
  config: Config,
  paths: EvalPaths,
  uploads: UploadSet,
): Promise<{ read: { cases: Case[]; folders: string[] } | null; tasks: RunDraft["tasks"] }> {
  if (paths.tasks !== undefined) {
    const tasks = await readTaskFolders(paths.tasks);
    return { tasks, read: { cases: tasks.map(({ item }) => item), folders: tasks.map(({ path }) => path) } };
  }
  if (!config.run || paths.cases === undefined) return { read: null, tasks: [] };
  return { read: await readAppCases(config, paths, uploads), tasks: [] };
}

/**
 * How many attempts may be in flight. A local worker limits its own concurrency and needs jobs queued ahead; on a
 * shared farm the window is the only limit.
 */
export function windowFor({ farm, concurrency }: SubmissionFlags): number {
  return farm
    ? (concurrency ?? DEFAULT_WINDOW.shared)
    : Math.max(DEFAULT_WINDOW.local, 4 * (concurrency ?? 0));
}

/**
 * Reads everything that a run needs from the user's disk. It writes nothing, except to finish a merge that a crash cut short.
 * @throws UserError for whatever can be known to be wrong before a command has run.
 */
export async function prepareSubmission(
  kind: FolderKind,
  configPath: string,
  flags: SubmissionFlags,
): Promise<Submission> {
  const { config, variants, text } = await readConfig(configPath, flags);
  const paths = evalPaths(configPath, config, flags);
  const uploads = new UploadSet();
  const { read, tasks } = await readCaseSource(config, paths, uploads);
  paths.caseFolders = read?.folders ?? [];
  const split = paths.split === undefined ? null : await SPLIT_FILE.read(paths.split);
  const earlier = flags.from === undefined ? null : await readEarlierClimb(flags.from);
  const hasWorkspace = usesWorkspace(config);
  if (hasWorkspace && tasks.some(({ path }) => `${paths.workspace}/`.startsWith(`${path}/`))) {
    throw new UserError(
      `${configPath}: the workspace is inside a task, so the agent could read its tests. Move it out.`,
    );
  }
  const recovered = flags.dryRun || !hasWorkspace ? [] : await recoverApply(paths.workspace);
  // Only a proposer could read more of a prompt's workspace than the files that it names.
  const only =
    kind === "sweep" && !isCommand(config.run ?? []) ? filesNamedBy(config.run, variants) : undefined;
  const snapshot = hasWorkspace
    ? await takeSnapshot(paths.workspace, { ignore: config.ignore, omit: ownFiles(paths), only })
    : [];
  const isNeeded = pathMatcher(config.app_needs);
  const { tree: onDisk, leftOut: credentialFiles } = withoutCredentials(paths.workspace, snapshot, isNeeded);
  const own = flags.resume && paths.output ? await readHandover(paths.output) : null;
  const { workspace, expected, notices, unmergedEdits } = startingPoint(onDisk, earlier, own);
  const credentials = new CredentialFilter(paths.base, config.app_needs);
  uploads.addSnapshot(paths.workspace, onDisk);
  if (earlier) uploads.addSnapshot(earlier.keptFolder, earlier.kept);
  const isResumed = flags.resume ?? false;
  const allCases = read?.cases ?? [];
  const known = {
    caseFiles: new Map<string, Tree>(),
    kind,
    allCases,
    variants,
    tasks,
    config,
    paths,
    workspace,
    credentialFiles,
    credentials,
    isResumed,
    isAudit: flags.audit ?? false,
    uploads,
    earlier,
    notices,
  };
  // In place, since a copy of a spooled case has its text in memory.
  const declared =
    read && declaredSplit(read.cases, split, (item, side) => Object.assign(item, { split: side }));
  const draft: RunDraft = { ...known, cases: read && (await caseSetOf(known, read.cases, declared)) };
  const search = new CaseSearch(draft);
  const driver = flags.driver ?? config.sandbox.driver ?? "auto";
  const settings = {
    base: paths.base,
    driver: paths.tasks ? driverForTasks(driver) : driver,
    isLocal: !flags.farm,
    uploads,
    omit: ownFiles(paths),
    credentials,
    requireNoAnswers: async (tree: Tree) =>
      requireNoAnswers(draft, await search.scan(diskFiles(tree, uploads), search.hasUnseen), "build"),
  };

  const regrade =
    flags.regrade === undefined ? undefined : { folder: flags.regrade, values: variants[0]?.values ?? {} };
  const context = kind === "climb" ? await contextOf(draft) : new Map<string, Tree>();
  const climb =
    kind === "climb" ? await climbSpecOf(draft, settings, context, stepsDown(draft, flags.variant)) : null;
  const evaluation = await evaluationOf(draft, split, { ...flags, regrade, variants });
  const from = flags.from === undefined ? null : realpathSync(flags.from);
  const asked = await sandboxSettings(config.sandbox, settings);
  const sandbox =
    evaluation.spec.form === "tasks" ? sandboxForTasks(asked, config, evaluation.spec.agents) : asked;
  const masks = [...masksFor(paths), ...(from === null ? [] : [from])];
  const mounts = { app: sandbox.mounts, proposer: climb?.propose_sandbox.mounts ?? [] };
  const exposure =
    regrade || flags.audit ? { masks } : await limitExposure(draft, search, { mounts, context, masks });
  const leftOut = [...credentialFiles, ...credentials.leftOut];
  if (leftOut.length > 0) {
    notices.push(`Left out as credentials: ${listSome(leftOut)}. If one is needed, name it in app_needs.`);
  }
  const chosen = chooseVariants(evaluation.outputs?.variants ?? variants, draft, flags.variant);
  const { defaults } = evaluation;
  const gate = gateOf(draft, evaluation.cases);
  const provenance = await readProvenance(
    statSync(paths.config).isDirectory() ? paths.config : paths.base,
    [
      ...ownFiles({ ...paths, output: undefined, operator: undefined, baselines: [] }),
      ...onDisk.map(({ path }) => join(paths.workspace, path)),
    ],
    { ...flags, name: flags.name ?? config.name },
  );
  const spec: RunSpec = {
    spec_version: SPEC_VERSION,
    origin: {
      name: configPath,
      config: uploads.addText(text),
      root: paths.workspace,
      expected: uploads.addText(serialiseTree(expected)),
      from,
      unmerged_edits: unmergedEdits,
    },
    provenance,
    workspace: uploads.addText(serialiseTree(workspace)),
    evaluation: evaluation.spec,
    variants: chosen,
    repeats: evaluation.outputs?.repeats ?? flags.repeats ?? config.repeats ?? defaults.repeats,
    seed: config.seed,
    min_effect: config.min_effect ?? null,
    timeout_seconds: config.timeout_seconds ?? defaults.timeout_seconds,
    sandbox,
    budget_usd: config.budget_usd ?? null,
    limits: config.limits,
    gate: kind === "sweep" ? gate : undefined,
    climb,
    ...exposure,
    choices: {
      is_split_drawn: kind === "climb" && read !== null && declared === null,
      first_cases: await firstCasesOf(draft, flags),
      credential_files: credentialFiles,
      unfiltered_trees: credentials.unfiltered,
    },
    notices,
    window: windowFor(flags),
  };
  const warnings = flags.audit ? [] : warningsAbout(config, variants, workspace);
  if (recovered.length > 0) {
    warnings.unshift(
      `Finished writing an earlier climb's merge, which a crash had cut short: ${listSome(recovered)}.`,
    );
  }
  const { cases } = evaluation;
  if (cases) await requireAttempts(spec, cases, configPath);
  const audit = flags.audit && cases ? await asAudit(spec, { draft, search, cases }, flags.repeats) : null;
  return { spec: audit ?? spec, uploads, tree: expected, cases, warnings };
}
