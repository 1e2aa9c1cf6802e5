import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { FarmClient } from "@evalfarm/client";
import { sendResults } from "@evalfarm/coordinator";
import {
  MAX_REUSE_SOURCES,
  type ReuseSource,
  type Reused,
  type RunSpec,
  whyNoReuse,
} from "@evalfarm/protocol";
import { RunFolder } from "@evalfarm/run-folder";
import { UserError, codeOf, messageOf } from "@evalfarm/util";
import { withCleanup } from "../cleanup.ts";
import { connectFarm } from "../farm/connect.ts";
import { scratchFolder } from "../farm/scratch.ts";
import type { Submission, SubmissionFlags } from "../submission/submission.ts";
import { UploadSet } from "../submission/upload-set.ts";
import type { Output } from "../terminal/output.ts";
import { farmHistory, findRun, folderHistory, looksLikeRunId } from "./run-history.ts";

interface Destination {
  client: FarmClient;
  project: string;
  isShared: boolean;
  interruption: AbortSignal;
}

async function sourceOf(given: string, to: Destination): Promise<ReuseSource> {
  const { client, project, isShared, interruption } = to;
  const refusal = (reason: string): UserError => new UserError(`Cannot reuse ${given}: ${reason}.`);
  if (!existsSync(given) && !looksLikeRunId(given)) throw refusal("it is neither a folder nor a run's id");
  const found = existsSync(given)
    ? null
    : await findRun(isShared ? farmHistory(client) : folderHistory(), given);
  if (found && !found.folder) return { run: found.id };

  const folder = await RunFolder.at(found?.folder ?? given, "sweep", true).catch(() => null);
  if (!folder?.earlier) throw refusal("it is not a run folder, or was copied without its .evalfarm");
  const { run_id: run, farm } = folder.earlier;
  if (farm && isShared) return { run };
  if (farm) throw refusal(`its results are on the farm ${farm}. Give that as --farm`);
  const store = join(folder.stateFolder, "store");
  return sendResults(store, run, (blobs) => new UploadSet(blobs).send(client, project, interruption)).catch(
    (error: unknown) => {
      if (!(error instanceof UserError) && !String(codeOf(error)).startsWith("SQLITE")) throw error;
      throw refusal(messageOf(error).replace(/\.$/, ""));
    },
  );
}

/** Adds the runs that `--reuse` names to a spec, and sends the farm the results of those that it does not have. */
export async function withReuse(spec: RunSpec, given: readonly string[], to: Destination): Promise<RunSpec> {
  const refusal = whyNoReuse(spec);
  if (refusal) throw new UserError(refusal);
  if (given.length > MAX_REUSE_SOURCES) {
    throw new UserError(`Give --reuse at most ${MAX_REUSE_SOURCES} times.`);
  }
  const sources: ReuseSource[] = [];
  for (const each of new Set(given)) sources.push(await sourceOf(each, to));
  return { ...spec, reuse: { sources } };
}

/** Only a worker knows the image and the upstreams, so this asks a farm, with a run that starts no job and is deleted. */
export function previewReuse(
  { spec, uploads }: Submission,
  flags: SubmissionFlags,
  output: Output,
  interruption: AbortSignal,
): Promise<Reused> {
  return withCleanup(async (defer) => {
    const home = { stateFolder: await scratchFolder(defer), make: () => Promise.resolve() };
    const { client, project: choose } = await connectFarm({ home, spec, flags, output }, defer);
    const to = { client, project: await choose(), isShared: Boolean(flags.farm), interruption };
    const { reuse = { sources: [] } } = await withReuse(spec, flags.reuse ?? [], to);
    await uploads.send(client, to.project, interruption);
    const id = randomUUID();
    let view = await client.submit(to.project, id, {
      ...spec,
      notices: [],
      reuse: { ...reuse, dry_run: true },
    });
    if (to.isShared) defer(() => client.cancel(id).then(() => client.delete(id)));
    for (let said = ""; view.state.status === "running"; view = await client.view(id, view.revision)) {
      interruption.throwIfAborted();
      if (view.waiting && view.waiting !== said) output.note(`The dry run waits. ${(said = view.waiting)}`);
    }
    const { status, reused, error, notices } = view.state;
    if (status !== "interrupted" || !reused) {
      throw new UserError(`Cannot tell what would be reused. ${error ?? ""}`);
    }
    for (const notice of notices) output.note(notice);
    return reused;
  });
}
