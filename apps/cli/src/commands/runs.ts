import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { FarmClient } from "@evalfarm/client";
import {
  type ListedRun,
  type RunView,
  type SubmittedRun,
  recommendsMerge,
  runIdSchema,
  runKindOf,
} from "@evalfarm/protocol";
import { RunFolder, copyLabels } from "@evalfarm/run-folder";
import { runsTable, toColumns } from "@evalfarm/ui";
import { UserError } from "@evalfarm/util";
import { withCleanup } from "../cleanup.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { connectTo } from "../farm/shared.ts";
import { farmHistory, findRun } from "../history/run-history.ts";
import { Output } from "../terminal/output.ts";
import { printEnding } from "../terminal/results.ts";
import { printSteps } from "../terminal/steps.ts";
import { exitCodeOf, finishFolder, updateFolder } from "./download.ts";
import { follow } from "./follow.ts";
import { saveVerdicts } from "./verdict-file.ts";

export interface RunsFlags {
  farm: string;
  json?: boolean;
  output?: string;
  apply?: boolean;
  workspace?: string;
  detach?: boolean;
  budgetUsd?: number;
}

interface Context {
  client: FarmClient;
  id: string;
  flags: RunsFlags;
  output: Output;
}

export async function resolveRunId(client: FarmClient, start: string): Promise<string> {
  if (runIdSchema.safeParse(start).success) return start.toLowerCase();
  return (await findRun(farmHistory(client), start)).id;
}

async function documentOf(
  { client, id }: Context,
  { state, progress, waiting }: RunView,
): Promise<ListedRun & Record<string, unknown>> {
  const { spec: _, ...entry } = await client.submitted(id);
  const { status, error, notices, sweep, climb, spend, reused } = state;
  return { ...entry, status, progress, waiting, error, notices, sweep, climb, spend, reused };
}

async function show(context: Context): Promise<ExitCode> {
  const { client, id, output } = context;
  const view = await client.view(id);
  const document = await documentOf(context, view);
  output.result((screen) => toColumns(runsTable([document]), screen));
  printSteps(view.state.climb?.steps ?? [], output);
  printEnding(view.state, output);
  for (const note of [view.waiting, view.state.error]) if (note) output.result(note);
  output.document(document);
  return EXIT.done;
}

/** Ctrl-C stops watching, and leaves the run going. */
async function watch(context: Context, isResumed = false): Promise<ExitCode> {
  const { client, id, output } = context;
  const interruption = new AbortController().signal;
  const state = await follow(await client.view(id), { client, output, interruption, hasStarted: isResumed });
  output.status("");
  printEnding(state, output);
  output.document(await documentOf(context, await client.view(id)));
  return exitCodeOf(state, output, `use \`evalfarm runs resume ${id}\``);
}

/**
 * The folder for --apply. The path in a spec is trusted only from the same user, or one user could choose where
 * another's files are written.
 */
async function workspaceOf({ user, spec }: SubmittedRun, { client, flags }: Context): Promise<string> {
  const isOwn = (await client.identity()).name === user;
  const root = flags.workspace ?? (isOwn ? spec.origin.root : undefined);
  if (root !== undefined && existsSync(root)) return resolve(root);
  throw new UserError(
    `${root === undefined ? `The run is ${user}'s` : `${root} does not exist`}. Name the folder to change with --workspace DIR.`,
  );
}

async function fetch(context: Context): Promise<ExitCode> {
  const { client, id, flags, output } = context;
  const [submitted, { state }] = [await client.submitted(id), await client.view(id)];
  const { spec } = submitted;
  if (state.status === "running") {
    throw new UserError(`The run is still running. Wait for it with: evalfarm runs watch ${id}`);
  }
  if (!state.images) throw new UserError(`The run stopped before anything ran. ${state.error ?? ""}`.trim());
  if (flags.apply && !spec.climb) {
    throw new UserError("Only a climb has a change to apply. Leave out --apply.");
  }
  const kind = runKindOf(spec);
  if (kind.name === "judge-run") {
    const path = flags.output ?? `runs/${id}.json`;
    if (existsSync(path)) throw new UserError(`${path} exists. Choose a new file for the verdicts.`);
    await saveVerdicts({ path, judging: kind }, state, client, output);
    return EXIT.done;
  }
  const workspace = flags.apply ? await workspaceOf(submitted, context) : null;
  const folder = await RunFolder.ofRun(flags.output ?? `runs/${id}`, spec.climb ? "climb" : "sweep", id);
  const download = { client, farm: flags.farm, spec, folder, output };
  await updateFolder(download, { ...state, prepared: true, refusal: null });
  const isApplied = await finishFolder(download, state, workspace);
  await copyLabels(folder.path, (await client.gradeLabels(id)).labels);
  if (flags.apply && !isApplied) {
    if (state.status === "complete" && !recommendsMerge(state.climb?.final ?? null)) {
      return EXIT.notRecommended;
    }
    throw new UserError(`The folder is written, but nothing was applied. The run is ${state.status}.`);
  }
  if (state.status !== "complete") {
    output.note(`The run is ${state.status}, so the folder has only a part of it.`);
  }
  return EXIT.done;
}

function printStatus({ id, output }: Context, status: string): ExitCode {
  output.result(`${id} is ${status}.`);
  output.document({ run_id: id, status });
  return EXIT.done;
}

async function cancel(context: Context): Promise<ExitCode> {
  return printStatus(context, (await context.client.cancel(context.id)).state.status);
}

async function resume(context: Context): Promise<ExitCode> {
  const { client, id, flags } = context;
  const { spec } = await client.submitted(id);
  const { state } = await client.resume(id, { ...spec, budget_usd: flags.budgetUsd ?? spec.budget_usd });
  return flags.detach ? printStatus(context, state.status) : watch(context, true);
}

async function remove(context: Context): Promise<ExitCode> {
  await context.client.delete(context.id);
  return printStatus(context, "deleted");
}

const ACTIONS = { show, watch, fetch, cancel, resume, delete: remove };
export type RunAction = keyof typeof ACTIONS;

/** @param start a run's id, or the start of one. */
export function actOnRun(action: RunAction, start: string, flags: RunsFlags): Promise<ExitCode> {
  return withCleanup(async (defer) => {
    const client = connectTo(flags.farm, defer);
    const id = await resolveRunId(client, start);
    return ACTIONS[action]({ client, id, flags, output: new Output(flags) });
  });
}
