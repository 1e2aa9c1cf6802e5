// The output under judgement may hold a verdict of its own, and a judge may quote it or give an example.
// So a verdict is taken only where it cannot be either. A doubtful reply gives none, and is asked for again.
import type { Judgement } from "@evalfarm/protocol";
import { truncate, isRecord, parseJson } from "@evalfarm/util";
import { type FoundObject, objectsWith } from "./reply.ts";

const MAX_REASON_CHARS = 4000;
const MAX_LEAD_IN_CHARS = 300;
const REASONING_START = /^\s*[<[](?:think(?:ing)?|thought|reasoning)[>\]]/i;
const REASONING_END = /[<[]\/(?:think(?:ing)?|thought|reasoning)[>\]]/i;
const QUOTE = `["'“”]`;
/** All that may follow an answer on its line: a full stop, a backtick, a bracket or a closing tag. */
const CLOSING_MARKUP = /^(?:[\s.`*\]]|<[/|][\w|]+>)*$/;
/** The words before an example, a supposition or a quotation. */
const MENTION =
  /\b(?:example|e\.g)\b|\b(?:if|would|otherwise|quot\w+)\b[^.]*$|\b(?:says|claims|reads|contains|includes|ends with)(?: this| the following)?[\s:]*$|^\s*>/i;
const FAILS = /(?<!not |n't )\bfail(?:s|ed)?\b|\b(?:is false|not (?:true|met|pass))\b/gi;

/** Without escapes, case or punctuation, any of which a quotation may change. */
function folded(text: string): string {
  return text
    .replace(/\\+[nrt]/g, "")
    .replace(/[^\p{L}\p{N}]/gu, "")
    .toLowerCase();
}

/** Some chat templates open the reasoning in the prompt, so that only its end is in the reply. */
function withoutReasoning(reply: string, question: string): string {
  if (isRecord(parseJson(reply))) return reply;
  const [opens, end] = [REASONING_START.test(reply), REASONING_END.exec(reply)];
  if (!end) return opens ? "" : reply;
  return opens || !question.includes(end[0]) ? reply.slice(end.index + end[0].length) : reply;
}

/** An object in the middle of a sentence, or one that is introduced as an example or a quotation, is being talked about. */
function standsApart({ start, end }: FoundObject, text: string): boolean {
  const [before, after] = [text.slice(0, start), text.slice(end)];
  const lastSentence =
    before
      .slice(-MAX_LEAD_IN_CHARS)
      .trimEnd()
      .split(/[.!?]\s|\n|\}/)
      .at(-1) ?? "";
  if (MENTION.test(lastSentence)) return false;
  const isOnOwnLine = before.slice(before.lastIndexOf("\n") + 1).trim() === "" && /^[^\S\n]*\n/.test(after);
  return isOnOwnLine || CLOSING_MARKUP.test(after);
}

/** The answer's own shape in JSON that is not valid: other quotes, quotes left unescaped, or a comma too many or too few. */
function looseObject(text: string): FoundObject | undefined {
  const start = text.search(new RegExp(`\\{\\s*${QUOTE}?(?:reason|verdict)\\b`, "i"));
  const reason = `${QUOTE}?reason${QUOTE}?\\s*:\\s*${QUOTE}(?<reason>[^]*)${QUOTE}`;
  const verdict = `${QUOTE}?verdict${QUOTE}?\\s*:\\s*${QUOTE}?(?<verdict>\\w+)${QUOTE}?`;
  for (const fields of start < 0 ? [] : [`${reason}[\\s,]+${verdict}`, `${verdict}[\\s,]+${reason}`]) {
    const match = new RegExp(`^\\{\\s*${fields}[\\s,]*\\}`, "i").exec(text.slice(start));
    if (match) return { value: { ...match.groups }, start, end: start + match[0].length };
  }
  return undefined;
}

/** Whether the text outside the objects says that the statement fails. */
function proseFails(text: string, objects: readonly FoundObject[]): boolean {
  return [...text.matchAll(FAILS)].some(({ index }) => !objects.some((found) => holds(found, index)));
}

function holds({ start, end }: FoundObject, index: number): boolean {
  return start < index && index < end;
}

/** @param question the data that was judged. */
export function readJudgeReply(
  reply: string,
  question: string,
  allowed: readonly string[],
): Judgement | null {
  const allowedVerdict = (value: unknown): string | undefined =>
    allowed.find((verdict) => verdict.toLowerCase() === String(value).trim().toLowerCase());
  const data = folded(question);
  const isQuoted = ({ verdict, reason }: Record<string, unknown>): boolean =>
    data.includes(folded(`verdict${String(verdict)}`)) &&
    (typeof reason !== "string" || data.includes(folded(`reason${reason}`)));

  const text = withoutReasoning(reply, question)
    .replace(/```(?:json)?\s*(?=\{)|(?<=\})\s*```/g, "\n")
    .trim();
  const objects = objectsWith("verdict", text);
  const own = objects.findLast((found) => !isQuoted(found.value) && standsApart(found, text));
  const answer = own ?? looseObject(text);
  const verdict = allowedVerdict(answer?.value["verdict"]);
  if (!answer || verdict === undefined || isQuoted(answer.value) || !standsApart(answer, text)) return null;
  // A loose reading that ends where a valid object does has taken that object's verdict.
  if (!own && objects.some(({ start, end }) => start > answer.start && end === answer.end)) return null;
  if (verdict === "pass" && proseFails(text, [answer, ...objects])) return null;

  // Any other verdict that is stated, in JSON or in prose, and is not in a quotation, contradicts it.
  const isInQuotation = (index: number): boolean =>
    objects.some((found) => holds(found, index) && isQuoted(found.value));
  for (const { 0: statement, 1: other, index } of text.matchAll(
    /verdict["'”*]*\s*(?::|is)[\s"'“*]*(\w+)/gi,
  )) {
    // Inside the answer only a second key counts: its reason may well speak of other verdicts.
    const isReason = own !== undefined && holds(own, index) && !/^verdict"\s*:/.test(statement);
    if (!isReason && !isInQuotation(index) && (allowedVerdict(other) ?? verdict) !== verdict) return null;
  }
  const { reason } = answer.value;
  return { verdict, reason: typeof reason === "string" ? truncate(reason, MAX_REASON_CHARS, "") : "" };
}
