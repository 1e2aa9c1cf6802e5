import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { matcherIn } from "@evalfarm/decision";
import { parseResults } from "@evalfarm/formats";
import { type Case, type ImportedAttempt, tagsOf } from "@evalfarm/protocol";
import { type Previewed, type Trace, distinctColumns } from "@evalfarm/ui/pages";
import { hashOf } from "@evalfarm/workspace";
import type { FolderWriter } from "../folder-writer.ts";
import type { ReviewPlan } from "../params.ts";
import type { ReviewResult } from "./compute.ts";
import { PageWriter } from "../pages/page-writer.ts";

/** What the traces of a case's repeats share. `variant` is the column, by which a label names its attempt. */
type CasePart = Pick<Trace, "split" | "tags" | "input" | "expected" | "stderr" | "calls"> & {
  variant: string;
};

const NONE: never[] = [];

function casePart(item: Case, own: Case | undefined, variant: string): CasePart {
  const [tags, { input = null, expected = null } = {}] = [tagsOf(item), own];
  const split = item.split ?? null;
  return { variant, split, tags: tags.length > 0 ? tags : NONE, input, expected, stderr: "", calls: NONE };
}

/** Every field is listed, since merging the two objects takes several times as long. */
function previewed(attempt: ImportedAttempt, { split, tags, input }: CasePart): Previewed {
  const { case_id, repeat, status, checks, metrics, label, message, output } = attempt;
  const { duration_ms, stop_reason, calls = NONE } = attempt;
  return {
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
  };
}

function withEmptyBodies(attempt: ImportedAttempt): object {
  if (!attempt.calls?.length) return attempt;
  return Object.assign({}, attempt, {
    calls: attempt.calls.map((call) => ({ request: null, response: null, ...call })),
  });
}

/**
 * Results that were too large to keep are read again from the folder's copies, one at a time.
 * @param copied settles once the folder has those.
 */
export async function writeReviewPage(
  folder: FolderWriter,
  { options, inputs: { results } }: ReviewPlan,
  { page, report, cases, parsed }: ReviewResult,
  copied: Promise<void>,
): Promise<void> {
  const writer = await PageWriter.begin(folder);
  const columns = distinctColumns(results.map(({ name }) => name));
  const annotatedOf = matcherIn(cases());
  for (const [index, source] of results.entries()) {
    const { name, file } = source;
    const column = columns[index] ?? name;
    if (!parsed.has(source)) await copied;
    const result =
      parsed.get(source) ??
      (await parseResults(await readFile(join(folder.root, file)), { ...options, name }));
    const ownOf = matcherIn(result.cases);
    let [id, position, ofCase]: [string?, number?, CasePart?] = [];
    for (const attempt of result.attempts) {
      if (attempt.case_id !== id) {
        [id, position] = [attempt.case_id, (position ?? -1) + 1];
        const item = annotatedOf(id, position);
        ofCase = item && casePart(item, ownOf(id, position), column);
      }
      const written =
        ofCase && writer.add(column, previewed(attempt, ofCase), [ofCase, withEmptyBodies(attempt)]);
      if (written) await written;
    }
  }
  await copied;
  const inputs = results.map(({ file }) => folder.hashes.get(file));
  await writer.finish(page(columns), report, hashOf(JSON.stringify([columns, inputs])));
}
