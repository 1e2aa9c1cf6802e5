import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseResults } from "@evalfarm/formats";
import { tagsOf } from "@evalfarm/protocol";
import { distinctColumns } from "@evalfarm/ui/pages";
import { hashOf } from "@evalfarm/workspace";
import type { FolderWriter } from "../folder-writer.ts";
import type { ReviewPlan } from "../params.ts";
import type { ReviewResult } from "./compute.ts";
import { PageWriter } from "../pages/page-writer.ts";

/** A review keeps no transcripts in memory, so the folder's copies are read again, one at a time. */
export async function writeReviewPage(
  folder: FolderWriter,
  { options, inputs: { results } }: ReviewPlan,
  { page, report, cases }: ReviewResult,
): Promise<void> {
  const writer = await PageWriter.begin(folder);
  const columns = distinctColumns(results.map(({ name }) => name));
  const annotated = new Map(cases().map((item) => [item.id, item]));
  for (const [index, { name, file }] of results.entries()) {
    const result = await parseResults(await readFile(join(folder.root, file)), { ...options, name });
    const ownCases = new Map(result.cases.map((own) => [own.id, own]));
    for (const { calls = [], ...attempt } of result.attempts) {
      const item = annotated.get(attempt.case_id);
      if (!item) {
        continue;
      }
      const { input = null, expected = null } = ownCases.get(attempt.case_id) ?? {};
      const bodiless = calls.map((call) => ({ request: null, response: null, ...call }));
      const trace = {
        ...attempt,
        // A label names its attempt by this.
        variant: columns[index] ?? name,
        split: item.split ?? null,
        tags: tagsOf(item),
        input,
        expected,
        stderr: "",
        calls: bodiless,
      };
      await writer.add(columns[index] ?? name, trace);
    }
  }
  const inputs = results.map(({ file }) => folder.hashes.get(file));
  await writer.finish(page(columns), report, hashOf(JSON.stringify([columns, inputs])));
}
