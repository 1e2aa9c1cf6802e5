import { isSaving } from "@evalfarm/protocol";
import type { ChatMessage } from "@evalfarm/providers";
import { asText, fairShare, points } from "@evalfarm/util";
import type { Brief, SpendSummary } from "./brief.ts";
import type { CaseContent, TextFiles } from "./files.ts";
import { cut, linesThatFit } from "./fit.ts";
import { type Attachment, showCases, showFailures } from "./render-cases.ts";

/** Limits on the parts of the prompt, which keep a whole request near 80,000 tokens. */
const MAX_CHARS = { editable: 120_000, failures: 80_000, passing: 10_000, patch: 3000, request: 8000 };
const MAX_STEPS = 12;

export interface ProposerInput {
  brief: Brief;
  editable: TextFiles;
  reference: TextFiles;
  caseFiles: ReadonlyMap<string, CaseContent>;
}

function showFiles(files: TextFiles, maxChars: number): string[] {
  const maxEach = fairShare(
    [...files.values()].map((text) => text.length),
    maxChars,
  );
  return [...files].map(
    ([path, text]) => `<file path=${JSON.stringify(path)}>\n${cut(text, maxEach)}\n</file>`,
  );
}

/** Shows as many of the latest steps as fit. */
function showHistory({ steps }: Brief, maxChars: number): string[] {
  const lines = steps
    .slice(-MAX_STEPS)
    .map(({ decision, outcome, tuning_delta, tuning_metric_delta, breached, rationale, patch }) =>
      JSON.stringify({
        decision,
        outcome,
        tuning: typeof tuning_delta === "number" ? points(tuning_delta) : undefined,
        metric_change: tuning_metric_delta,
        breached,
        hypothesis: rationale && cut(rationale, Math.min(rationale.length, maxChars / 4)),
        patch: patch && cut(patch, Math.min(MAX_CHARS.patch, maxChars / 2)),
      }),
    );
  return linesThatFit(lines.toReversed(), maxChars).toReversed();
}

function showSpending({ attempts, totals, calls, sample }: SpendSummary, maxChars: number): string[] {
  const means = (counts: Record<string, number>): string =>
    JSON.stringify(counts, (_, value: unknown) =>
      typeof value === "number" ? Number((value / attempts).toPrecision(3)) : value,
    );
  if (attempts === 0) return [];
  const mean = `Mean of one attempt: ${means(totals)}`;
  if (!sample) return [mean];
  const request = cut(asText(sample.request), Math.min(MAX_CHARS.request, maxChars));
  return [mean, `Calls in one attempt: ${means(calls)}`, `One of its requests: ${request}`];
}

/** Renders the prompt in about `maxChars`. Sections are sized in order of importance, each from the space left. */
export function renderBrief(
  { brief, editable, reference, caseFiles }: ProposerInput,
  maxChars: number,
  mayAttach: boolean,
): Pick<ChatMessage, "content" | "files"> {
  let left = maxChars;
  const section = (name: string, lines: readonly string[]): string => {
    const text = lines.length === 0 ? "" : `<${name}>\n${lines.join("\n")}\n</${name}>`;
    left = Math.max(0, left - text.length);
    return text;
  };
  const editableFiles = showFiles(editable, Math.min(MAX_CHARS.editable, left / 2));
  const files = section("files", linesThatFit(editableFiles, left));
  const history = section("history", showHistory(brief, left / 3));
  const spending = isSaving(brief.objective)
    ? section("spending", showSpending(brief.spending, left / 3))
    : "";
  const attached: Attachment[] = [];
  const view = { caseFiles, editable: [...editable.values()], attached: mayAttach ? attached : undefined };
  const passing = section("passing", showCases(brief.passing, Math.min(MAX_CHARS.passing, left / 6), view));
  const failures = section("failures", showFailures(brief, Math.min(MAX_CHARS.failures, left), view));
  const others = section("reference", linesThatFit(showFiles(reference, Infinity), left));
  const allowed = `You may edit or create only files that match: ${brief.allow.join(", ")}`;
  const content = [others, allowed, files, history, failures, passing, spending].filter(Boolean).join("\n\n");
  return { content, files: attached.length > 0 ? attached : undefined };
}
