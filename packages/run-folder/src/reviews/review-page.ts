import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseResults } from "@evalfarm/formats";
import { distinctColumns } from "@evalfarm/ui/pages";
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
  const splits = new Map(cases().map(({ id, split }) => [id, split ?? null]));
  for (const [index, { name, file }] of results.entries()) {
    const result = await parseResults(await readFile(join(folder.root, file)), { ...options, name });
    const ownCases = new Map(result.cases.map((item) => [item.id, item]));
    for (const { calls = [], ...attempt } of result.attempts) {
      const split = splits.get(attempt.case_id);
      if (split === undefined) continue;
      const { input = null, expected = null } = ownCases.get(attempt.case_id) ?? {};
      const bodiless = calls.map((call) => ({ request: null, response: null, ...call }));
      const trace = { ...attempt, split, input, expected, stderr: "", calls: bodiless };
      await writer.add(columns[index] ?? name, trace);
    }
  }
  await writer.finish(page(columns), report);
}
