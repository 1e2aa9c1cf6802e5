import type { Hash } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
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

/** Computes a review. If there is an output folder, writes everything that `verify` needs to recompute it. */
export async function review(
  plan: ReviewPlan & { inputs: ReviewSources },
  output: string | undefined,
): Promise<ReviewResult> {
  const folder = output === undefined ? null : await requireEmptyFolder(output);
  const seen = new Map<ReviewSource, Hash>();
  const computed = await computeReview(plan, async (input) => {
    const source = input as ReviewSource;
    const content = await source.read();
    seen.set(source, hashOf(content));
    return content;
  });
  if (!folder) return computed;

  // Copied only now, so that a refused input leaves no folder behind.
  for (const [{ name, file, read }, hash] of seen) {
    await folder.write(file, await read());
    if (folder.hashes.get(file) === hash) continue;
    throw new UserError(
      `${name} changed while it was being read. Let its writer finish, and try again with a new --output.`,
    );
  }
  const documents = { [MAIN_DOCUMENT[plan.command]]: computed.document, ...computed.others };
  for (const [path, document] of Object.entries(documents)) await folder.writeJson(path, document);
  await writeReviewPage(folder, plan, computed);
  await folder.close(plan);
  return computed;
}
