import type { Hash } from "@evalfarm/protocol";
import { LIMITS, UserError } from "@evalfarm/util";
import { hashOf } from "@evalfarm/workspace";
import { MAIN_DOCUMENT } from "../documents.ts";
import { FolderWriter, entriesOf } from "../folder-writer.ts";
import type { ReviewPlan } from "../params.ts";
import { type ReviewResult, computeReview } from "./compute.ts";
import type { ReviewSource } from "./sources.ts";
import { writeReviewPage } from "./review-page.ts";

export interface ReviewSources {
  results: [ReviewSource, ...ReviewSource[]];
  split: ReviewSource | null;
  manifest: ReviewSource | null;
  harness: ReviewSource[];
}

export async function requireEmptyFolder(path: string): Promise<FolderWriter> {
  if ((await entriesOf(path)).length === 0) return new FolderWriter(path);
  throw new UserError(`${path} is not empty. Choose a new or empty folder for --output.`);
}

async function copyInputs(
  folder: FolderWriter,
  seen: ReadonlyMap<ReviewSource, Uint8Array | Hash>,
): Promise<void> {
  for (const [{ name, file, read }, kept] of seen) {
    await folder.write(file, typeof kept === "string" ? await read() : kept);
    if (typeof kept !== "string" || folder.hashes.get(file) === kept) continue;
    throw new UserError(
      `${name} changed while it was being read. Let its writer finish, and try again with a new --output.`,
    );
  }
}

/** Computes a review. If there is an output folder, writes everything that `verify` needs to recompute it. */
export async function review(
  plan: ReviewPlan & { inputs: ReviewSources },
  output: string | undefined,
): Promise<ReviewResult> {
  const folder = output === undefined ? null : await requireEmptyFolder(output);
  // What there is room for is copied from memory. The rest is read again, and must have the same hash.
  const seen = new Map<ReviewSource, Uint8Array | Hash>();
  let room = LIMITS.resultFileBytes;
  const computed = await computeReview(plan, async (input) => {
    const source = input as ReviewSource;
    const content = await source.read();
    if (folder) seen.set(source, (room -= content.length) >= 0 ? content : hashOf(content));
    return content;
  });
  if (!folder) return computed;

  // Copied only now, so that a refused input leaves no folder behind.
  const copied = copyInputs(folder, seen);
  const documents = { [MAIN_DOCUMENT[plan.command]]: computed.document, ...computed.others };
  const write = async (): Promise<void> => {
    for (const [path, document] of Object.entries(documents)) await folder.writeJson(path, document);
    await writeReviewPage(folder, plan, computed, copied);
  };
  await Promise.all([copied, write()]);
  await folder.close(plan);
  return computed;
}
