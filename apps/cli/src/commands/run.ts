import { randomUUID } from "node:crypto";
import type { RunView } from "@evalfarm/protocol";
import { type FolderKind, RunFolder } from "@evalfarm/run-folder";
import { UserError } from "@evalfarm/util";
import { type Defer, withCleanup } from "../cleanup.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { connectFarm } from "../farm/connect.ts";
import type * as Reuse from "../history/reuse.ts";
import { catchInterruption, exitIfInterrupted } from "../interruption.ts";
import { type Submission, type SubmissionFlags, prepareSubmission } from "../submission/submission.ts";
import { Output } from "../terminal/output.ts";
import { beginFolder, exitCodeOf, finishFolder, updateFolder } from "./download.ts";
import { type FollowOptions, follow } from "./follow.ts";

export interface RunFlags extends SubmissionFlags {
  json?: boolean;
  dryRun?: boolean;
  trustLocal?: boolean;
  detach?: boolean;
  project?: string;
}

const reuse = (): Promise<typeof Reuse> => import("../history/reuse.ts");

interface Invocation {
  submission: Pick<Submission, "spec" | "uploads"> & { hasCaseImages: boolean | undefined };
  /** Null only for a detached run. */
  folder: RunFolder | null;
  flags: RunFlags;
  output: Output;
  interruption: AbortSignal;
}

/** Waits until the farm has accepted or refused the run, so that a mistake in the config shows at once. */
export async function announceDetached(
  first: RunView,
  { client, output, interruption }: Pick<FollowOptions, "client" | "output" | "interruption">,
  onAccepted: () => Promise<void>,
): Promise<ExitCode> {
  const { id } = first.state;
  let view = first;
  while (view.state.status === "running" && !view.state.prepared && !view.waiting && !interruption.aborted) {
    view = await client.view(id, view.revision);
  }
  if (view.state.refusal) throw new UserError(view.state.refusal);
  if (view.state.status === "failed" && !view.state.prepared) return exitCodeOf(view.state, output, "");
  await onAccepted();
  if (view.waiting) output.note(`The run waits. ${view.waiting}`);
  output.result(id);
  output.note(`Follow it with: evalfarm runs watch ${id}`);
  output.document({ run_id: id, status: view.state.status });
  return EXIT.done;
}

async function execute(
  { submission: { spec, uploads, hasCaseImages }, folder, flags, output, interruption }: Invocation,
  defer: Defer,
): Promise<ExitCode> {
  defer(() => folder?.discardIfUnbegun());
  const home = folder ?? { stateFolder: "", make: () => Promise.resolve() };
  const { client, project, explain } = await connectFarm({ home, spec, hasCaseImages, flags, output }, defer);
  const earlier = folder?.earlier?.run_id;
  const chosen = earlier ? (await client.submitted(earlier)).project : await project();
  const destination = { client, project: chosen, isShared: Boolean(flags.farm), interruption };
  const sent = flags.reuse ? await (await reuse()).withReuse(spec, flags.reuse, destination) : spec;
  await uploads.send(client, chosen, interruption);
  const first = await (earlier ? client.resume(earlier, sent) : client.submit(chosen, randomUUID(), sent));

  const download = folder && { client, farm: flags.farm || null, spec, folder, output };
  if (flags.detach || !download) {
    return announceDetached(first, { client, output, interruption }, async () => {
      if (download) await beginFolder(download, first.state.id);
    });
  }
  if (flags.farm) output.note(`Run: ${first.state.id}`);
  const state = await follow(first, {
    client,
    output,
    interruption,
    hasStarted: true,
    onChange: (latest) => updateFolder(download, latest),
  }).catch(explain);
  if (state.prepared) await finishFolder(download, state, spec.origin.root);
  return exitCodeOf(state, output, "add --resume");
}

async function openFolder(kind: FolderKind, flags: RunFlags): Promise<RunFolder | null> {
  const { output, farm, resume = false } = flags;
  if (output === undefined) return null;
  const folder = await RunFolder.at(output, kind, resume);
  if (!folder.earlier || folder.earlier.farm === (farm || null)) return folder;
  throw new UserError(
    `Cannot resume: the run in ${folder.path} ${folder.earlier.farm ? `is on ${folder.earlier.farm}. Give that as --farm.` : "is local. Leave out --farm and EVALFARM_URL."}`,
  );
}

/** Checks the flags that every command that runs jobs has. */
export function checkSharedFlags(flags: RunFlags, output: Output): void {
  const { farm, detach, trustLocal, operatorConfig } = flags;
  if (trustLocal) output.note("--trust-local is not needed: every command runs in a sandbox anyway.");
  if (farm && operatorConfig) {
    output.note("The operator's config is not sent to a farm, whose workers have their own.");
  }
  if (farm && flags.localModel) {
    output.note("--local-model is not sent to a farm, whose workers have their own upstreams.");
  }
  if (detach && !farm) throw new UserError("--detach needs --farm: a private farm ends with the command.");
}

async function dryRun(
  submission: Submission,
  configPath: string,
  flags: RunFlags,
  output: Output,
): Promise<ExitCode> {
  const { printDryRun } = await import("./dry-run.ts");
  if (!flags.reuse) return printDryRun(submission, configPath, flags, output).then(() => EXIT.done);
  const interruption = catchInterruption();
  return (await reuse())
    .previewReuse(submission, flags, output, interruption)
    .then((reused) => printDryRun(submission, configPath, flags, output, reused))
    .then(
      () => EXIT.done,
      (error: unknown) => exitIfInterrupted(error, interruption),
    );
}

/** `sweep`, `audit`, `hillclimb-run` and `regrade`, which differ only in the spec that they submit. */
export async function runCommand(kind: FolderKind, configPath: string, flags: RunFlags): Promise<ExitCode> {
  const output = new Output(flags);
  checkSharedFlags(flags, output);
  const prepare = async (from = flags.from): Promise<Submission> => {
    const prepared = await prepareSubmission(kind, configPath, { ...flags, from });
    for (const warning of prepared.warnings) output.note(warning);
    return prepared;
  };
  if (flags.dryRun) return dryRun(await prepare(), configPath, flags, output);
  const folder = await openFolder(kind, flags);
  if (!folder && (!flags.detach || flags.resume)) {
    throw new UserError("A run needs a folder for its results. Add --output DIR.");
  }
  // Without the cases, which would stay in memory for the whole run.
  const submission = await prepare(flags.from ?? folder?.earlier?.from ?? undefined).then(
    ({ spec, uploads, cases }) => ({
      spec,
      uploads,
      hasCaseImages: cases?.some(({ image }) => image !== undefined),
    }),
  );

  const interruption = catchInterruption();
  interruption.addEventListener("abort", () =>
    output.note("Stopping, and writing what there is. Ctrl-C again quits without cleaning up."),
  );
  return withCleanup((defer) => execute({ submission, folder, flags, output, interruption }, defer))
    .catch((error: unknown) => exitIfInterrupted(error, interruption))
    .finally(() => output.status(""));
}
