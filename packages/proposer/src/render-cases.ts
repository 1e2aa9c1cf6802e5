import { shortenConversation } from "@evalfarm/protocol";
import { type Json, MIB, asText, fairShare, groupBy, sum } from "@evalfarm/util";
import type { Brief, BriefCase, FailingCase } from "./brief.ts";
import type { CaseContent } from "./files.ts";
import { cut } from "./fit.ts";

/** One case gets at most `each` characters, and a share that leaves room for `atLeast` cases unless it is under `min`. */
const CASE_CHARS = { each: 24_000, min: 1200, atLeast: 16 };
const MAX_FILES_OF_CASE = 10;
/** `chars` is about what one image costs of the context. No provider takes less than these sizes, in base64. */
const ATTACHED = { count: 5, chars: 5000, eachBytes: 4 * MIB, bytes: 16 * MIB };

export type Attachment = Exclude<CaseContent, string>;

export interface CaseView {
  /** Undefined if the model is shown no image or PDF. */
  attached?: Attachment[];
  caseFiles: ReadonlyMap<string, CaseContent>;
  /** The texts that the prompt has elsewhere. */
  editable: readonly string[];
}

/** Round-robin over the kinds of failure, so that no kind crowds out the others. The order rotates with each step. */
function interleaved(failures: readonly FailingCase[], step: number): FailingCase[] {
  const kindOf = ({ category, expected }: FailingCase): string =>
    `${category} ${asText(expected).slice(0, 100)}`;
  const kinds = [...groupBy(failures, kindOf).values()];
  const ranked = kinds.flatMap((kind, index) =>
    kind.map((failure, place) => ({
      failure,
      round: (place + step) % kind.length,
      turn: (index + 7 * step) % kinds.length,
    })),
  );
  return ranked.sort((a, b) => a.round - b.round || a.turn - b.turn).map(({ failure }) => failure);
}

/** One line of JSON in about `maxChars`, in which the longest fields are cut first. */
function showCase(
  item: BriefCase,
  maxChars: number,
  { caseFiles, attached = [], editable }: CaseView,
): string {
  const { category, attempts, passed, input, expected, fields, outputs, checks, scores, metrics, stderr } =
    item;
  const ownFiles = (item.files ?? []).slice(0, MAX_FILES_OF_CASE).map(({ path }): [string, string] => {
    const content = caseFiles.get(path);
    const place = attached.findIndex((file) => file === content) + 1;
    const text =
      typeof content === "string" ? content : place > 0 ? `[attached file ${place}]` : "[not shown]";
    return [`given file ${path.replace(/^cases\/\d+\//, "")}`, text];
  });
  const parts: [string, Json | undefined][] = [
    ["input", input],
    ...ownFiles,
    ["expected", expected ?? undefined],
    ...Object.entries(fields).map(([name, value]): [string, Json] => [`case's ${name}`, value]),
    ["output", outputs[0]],
    ["another attempt's output", outputs[1]],
    ...(item.changed_files ?? []).map(({ path, text }): [string, string] => [`written file ${path}`, text]),
    ["stderr", stderr],
    ["checks", checks],
    ["numbers", (scores ?? metrics) && { ...scores, ...metrics }],
  ];
  const texts = parts.flatMap(([name, value]) => (value === undefined ? [] : { name, text: asText(value) }));
  const messages = item.conversation?.filter(
    ({ role, content }) => role !== "system" || !editable.some((text) => text.includes(content.trim())),
  );
  // A conversation is many texts, and gets three shares.
  const thirds = messages ? Array<number>(3).fill(JSON.stringify(messages).length / 3) : [];
  const share = fairShare([...texts.map(({ text }) => text.length), ...thirds], maxChars);
  return JSON.stringify({
    category,
    passed: attempts && `${passed} of ${attempts} attempts`,
    ...Object.fromEntries(texts.map(({ name, text }) => [name, cut(text, share)])),
    conversation: messages && shortenConversation(messages, 3 * share),
  });
}

/** Shows as many of the cases as fit, in their order, and adds their images and PDFs to `view.attached`. */
export function showCases(cases: readonly BriefCase[], maxChars: number, view: CaseView): string[] {
  const share = Math.max(CASE_CHARS.min, maxChars / Math.min(cases.length, CASE_CHARS.atLeast));
  const lines: string[] = [];
  let left = maxChars;
  for (const item of cases) {
    const own = (item.files ?? []).flatMap(({ path }) => {
      const content = view.caseFiles.get(path);
      return typeof content === "object" && content.data.length <= ATTACHED.eachBytes ? content : [];
    });
    const all = [...(view.attached ?? []), ...own];
    const attaches =
      view.attached !== undefined &&
      all.length <= ATTACHED.count &&
      sum(all, ({ data }) => data.length) <= ATTACHED.bytes &&
      own.length * ATTACHED.chars <= left / 2;
    const room = attaches ? left - own.length * ATTACHED.chars : left;
    const show = (chars: number): string =>
      showCase(item, chars, attaches ? { ...view, attached: all } : view);
    // JSON's keys and escapes add to a case's texts. The first case is shown however little of it fits.
    let chars = Math.min(CASE_CHARS.each, share);
    let line = show(chars);
    while (line.length > room && lines.length === 0 && chars > 1) line = show((chars *= 0.7));
    if (line.length > room) break;
    lines.push(line);
    left = room - line.length - 1;
    if (attaches) view.attached?.push(...own);
  }
  return lines;
}

export function showFailures(brief: Brief, maxChars: number, view: CaseView): string[] {
  const { failures, ranked, failing_cases, steps } = brief;
  const lines = showCases(ranked ? failures : interleaved(failures, steps.length), maxChars, view);
  const shown = lines.length < failing_cases ? `, of which ${lines.length} are shown` : "";
  return [`${failing_cases} tuning cases fail or fall short${shown}.`, ...lines];
}
