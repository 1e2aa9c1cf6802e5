import { join } from "node:path";
import type { FarmClient } from "@evalfarm/client";
import { type RunSpec, type RunState, recommendsMerge } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { RunFolder } from "@evalfarm/run-folder";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import type { Output } from "../terminal/output.ts";
import { printEnding } from "../terminal/results.ts";
import { applyKept } from "./apply-kept.ts";

/** What is needed to download a run from its farm into a run folder. */
interface RunDownload {
  client: FarmClient;
  /** Null for a private farm. */
  farm: string | null;
  spec: RunSpec;
  folder: RunFolder;
  output: Output;
}

export async function beginFolder({ client, farm, spec, folder }: RunDownload, id: string): Promise<void> {
  const { from, config } = spec.origin;
  await folder.begin({ run_id: id, farm, from }, client, () => client.blobsOf(id).read(config));
}

/** Writes the run's latest state. A run that never got its images must not create a folder or change an existing one. */
export async function updateFolder(download: RunDownload, state: RunState): Promise<void> {
  if (!state.prepared || state.refusal) return;
  await beginFolder(download, state.id);
  await download.folder.update(state, download.client.blobsOf(state.id));
}

/**
 * Completes the run folder and prints the result. Returns whether a kept version was applied.
 * @param workspace where to apply a climb's edits, or null to apply none.
 */
export async function finishFolder(
  download: RunDownload,
  state: RunState,
  workspace: string | null,
): Promise<boolean> {
  const { client, spec, folder, output } = download;
  const document = await folder.finish(spec, state, client);
  printEnding(state, output, folder.path);
  const blobs = client.blobsOf(state.id);
  const isApplied = workspace !== null && (await applyKept(state, { ...download, root: workspace, blobs }));
  output.note(`Report: ${join(folder.path, "index.html")}`);
  output.document(document);
  return isApplied;
}

/** @param resume how to resume the run, as in "add --resume". */
export function exitCodeOf(state: RunState, output: Output, resume: string): ExitCode {
  switch (state.status) {
    case "complete":
      if (state.audit?.findings.length) return EXIT.notRecommended;
      return state.climb && !recommendsMerge(state.climb.final) ? EXIT.notRecommended : EXIT.done;
    case "running":
    case "interrupted":
      output.note(
        state.prepared
          ? `Interrupted. No result is lost: ${resume} to continue.`
          : "Interrupted before anything ran.",
      );
      return EXIT.interrupted;
    case "incomplete":
      throw new UserError(
        `The run is incomplete: ${state.error} Fix the cause, then ${resume} to run only what is missing. If that changes the eval's own files or config, use a new --output.`,
      );
    case "failed":
      throw new UserError(state.error ?? "The run failed.");
  }
}
