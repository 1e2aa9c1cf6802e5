import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseResults } from "@evalfarm/formats";
import { type Case, type ImportedAttempt, tagsOf } from "@evalfarm/protocol";
import { type Previewed, type Trace, distinctColumns } from "@evalfarm/ui/pages";
import { hashOf } from "@evalfarm/workspace";
import type { FolderWriter } from "../folder-writer.ts";
import type { ReviewPlan } from "../params.ts";
import type { ReviewResult } from "./compute.ts";
import { PageWriter } from "../pages/page-writer.ts";

/** What the traces of a case's repeats share. `json` has its entries, without the braces. */
interface CasePart extends Pick<Trace, "split" | "tags" | "input"> {
  id: string;
  json: string;
}

/** @param variant the column, by which a label names its attempt. */
function casePart(item: Case, own: Case | undefined, variant: string): CasePart {
  const [split, tags, { input = null, expected = null } = {}] = [item.split ?? null, tagsOf(item), own];
  const json = JSON.stringify({ variant, split, tags, input, expected, stderr: "" }).slice(1, -1);
  return { id: item.id, split, tags, input, json };
}

/** The JSON is joined from parts, since merging the objects first takes twice as long. */
function traceOf(attempt: ImportedAttempt, { split, tags, input, json }: CasePart): [Previewed, string] {
  const {
    case_id,
    repeat,
    status,
    checks,
    metrics,
    label,
    message,
    output,
    duration_ms,
    stop_reason,
    calls = [],
  } = attempt;
  const own = JSON.stringify(attempt.calls ? { ...attempt, calls: undefined } : attempt).slice(0, -1);
  const bodiless = calls.map((call) => JSON.stringify({ request: null, response: null, ...call }));
  return [
    {
      case_id,
      split,
      repeat,
      status,
      checks,
      metrics,
      label,
      tags,
      message,
      input,
      output,
      duration_ms,
      stop_reason,
      calls,
    },
    `${own},${json},"calls":[${bodiless.join()}]}`,
  ];
}

/** Results that were too large to keep are read again from the folder's copies, one at a time. */
export async function writeReviewPage(
  folder: FolderWriter,
  { options, inputs: { results } }: ReviewPlan,
  { page, report, cases, parsed }: ReviewResult,
): Promise<void> {
  const writer = await PageWriter.begin(folder);
  const columns = distinctColumns(results.map(({ name }) => name));
  const annotated = new Map(cases().map((item) => [item.id, item]));
  for (const [index, source] of results.entries()) {
    const { name, file } = source;
    const column = columns[index] ?? name;
    const result =
      parsed.get(source) ??
      (await parseResults(await readFile(join(folder.root, file)), { ...options, name }));
    const ownCases = new Map<string, Case>();
    for (const own of result.cases) ownCases.set(own.id, own);
    let ofCase: CasePart | undefined;
    for (const attempt of result.attempts) {
      const { case_id } = attempt;
      if (ofCase?.id !== case_id) {
        const item = annotated.get(case_id);
        if (!item) continue;
        ofCase = casePart(item, ownCases.get(case_id), column);
      }
      await writer.add(column, ...traceOf(attempt, ofCase));
    }
  }
  const inputs = results.map(({ file }) => folder.hashes.get(file));
  await writer.finish(page(columns), report, hashOf(JSON.stringify([columns, inputs])));
}
