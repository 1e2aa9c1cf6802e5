import { join } from "node:path";
import type { FarmClient } from "@evalfarm/client";
import { type RunSpec, type RunState, recommendsMerge } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { RunFolder } from "@evalfarm/run-folder";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import type { Output } from "../terminal/output.ts";
import { printEnding } from "../terminal/results.ts";
import { applyKept } from "./apply-kept.ts";

/** What brings a run from its farm to the user's disk. */
export interface Collection {
  client: FarmClient;
  /** Null for a private farm. */
  farm: string | null;
  spec: RunSpec;
  folder: RunFolder;
  output: Output;
}

export async function beginFolder(
  { client, farm, spec: { origin }, folder }: Collection,
  id: string,
): Promise<void> {
  await folder.begin({ run_id: id, farm, from: origin.from }, () => client.blobsOf(id).read(origin.config));
}

/** A run that is refused its images must not make a folder, or touch the one that it has. */
export async function updateFolder(collection: Collection, state: RunState): Promise<void> {
  if (!state.prepared || state.refusal) return;
  await beginFolder(collection, state.id);
  await collection.folder.update(state, collection.client.blobsOf(state.id));
}

/**
 * Writes the rest of the folder, and prints the run's end. Returns whether a kept version was applied.
 * @param workspace where to apply one, if anywhere.
 */
export async function finishFolder(
  collection: Collection,
  state: RunState,
  workspace: string | null,
): Promise<boolean> {
  const { client, spec, folder, output } = collection;
  const document = await folder.finish(spec, state, client);
  printEnding(state, output);
  const isApplied =
    workspace !== null &&
    (await applyKept(state, {
      spec,
      root: workspace,
      folder,
      blobs: client.blobsOf(state.id),
      output,
    }));
  output.note(`Report: ${join(folder.path, "index.html")}`);
  output.document(document);
  return isApplied;
}

/** @param resume how the user goes on with it, as in "add --resume". */
export function exitCodeOf(state: RunState, output: Output, resume: string): ExitCode {
  switch (state.status) {
    case "complete":
      return state.climb && !recommendsMerge(state.climb.final) ? EXIT.notRecommended : EXIT.done;
    case "running":
    case "interrupted":
      output.note(
        state.prepared
          ? `Interrupted. No result is lost: ${resume} to go on.`
          : "Interrupted before anything ran.",
      );
      return EXIT.interrupted;
    case "incomplete":
      throw new UserError(
        `The run is incomplete: ${state.error} Mend the cause, then ${resume} to run only what is missing. If that changes the eval's own files or config, use a new --output.`,
      );
    case "failed":
      throw new UserError(state.error ?? "The run failed.");
  }
}
