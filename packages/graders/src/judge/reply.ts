// Parses a judge model's reply. The judged output may contain a verdict of its own, which the judge may quote, and a
// judge may give an example. So a verdict is accepted only if it can be neither. An ambiguous reply gives null, and is retried.
import type { Judgement } from "@evalfarm/protocol";
import { type FoundObject, isRecord, objectsWith, parseJson, truncate } from "@evalfarm/util";

const MAX_REASON_CHARS = 4000;
const MAX_LEAD_IN_CHARS = 300;
const REASONING_START = /^\s*[<[](?:think(?:ing)?|thought|reasoning)[>\]]/i;
const REASONING_END = /[<[]\/(?:think(?:ing)?|thought|reasoning)[>\]]/i;
const QUOTE = `["'“”]`;
/** What may follow the answer object on its line: a full stop, a backtick, a bracket or a closing tag. */
const CLOSING_MARKUP = /^(?:[\s.`*\]]|<[/|][\w|]+>)*$/;
/** Words that introduce an example, a hypothetical or a quotation. */
const MENTION =
  /\b(?:example|e\.g)\b|\b(?:if|would|otherwise|quot\w+)\b[^.]*$|\b(?:says|claims|reads|contains|includes|ends with)(?: this| the following)?[\s:]*$|^\s*>/i;
const STATED_VERDICT = /verdict["'”*]*\s*(?::|is)[\s"'“*]*(\w+)/gi;
const FAILS = /(?<!not |n't )\bfail(?:s|ed)?\b|\b(?:is false|not (?:true|met|pass))\b/gi;

export function truncateReason(reason: string): string {
  return truncate(reason, MAX_REASON_CHARS, "");
}

/** The allowed verdict that `value` names, ignoring letter case. */
export function matchVerdict(value: unknown, allowed: readonly string[]): string | undefined {
  return allowed.find((verdict) => verdict.toLowerCase() === String(value).trim().toLowerCase());
}

/** Drops escapes, letter case and punctuation, since a judge may change any of them when it quotes. */
function fold(text: string): string {
  return text
    .replace(/\\+[nrt]/g, "")
    .replace(/[^\p{L}\p{N}]/gu, "")
    .toLowerCase();
}

/** Strips a `<think>` block. Some chat templates put the opening tag in the prompt, so a reply may have only the closing one. */
function withoutReasoning(reply: string, question: string): string {
  if (isRecord(parseJson(reply))) return reply;
  const [opens, end] = [REASONING_START.test(reply), REASONING_END.exec(reply)];
  if (!end) return opens ? "" : reply;
  return opens || !question.includes(end[0]) ? reply.slice(end.index + end[0].length) : reply;
}

/** False for an object that the judge only mentions: one in mid-sentence, or introduced as an example or a quotation. */
function isStandalone({ start, end }: FoundObject, text: string): boolean {
  const [before, after] = [text.slice(0, start), text.slice(end)];
  const leadIn = before.slice(-MAX_LEAD_IN_CHARS).trimEnd();
  const lastSentence = leadIn.split(/[.!?]\s|\n|\}/).at(-1) ?? "";
  if (MENTION.test(lastSentence)) return false;
  const isOnOwnLine = before.slice(before.lastIndexOf("\n") + 1).trim() === "" && /^[^\S\n]*\n/.test(after);
  return isOnOwnLine || CLOSING_MARKUP.test(after);
}

/** Finds an answer in malformed JSON: the wrong kind of quotes, unescaped quotes, or a missing or extra comma. */
function findMalformedAnswer(text: string): FoundObject | undefined {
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
  return [...text.matchAll(FAILS)].some(({ index }) => !objects.some((found) => encloses(found, index)));
}

function encloses({ start, end }: FoundObject, index: number): boolean {
  return start < index && index < end;
}

/** @param question the judged data, which shows whether a verdict in the reply is quoted from it. */
export function parseJudgeReply(
  reply: string,
  question: string,
  allowed: readonly string[],
): Judgement | null {
  const data = fold(question);
  const isQuoted = ({ verdict, reason }: Record<string, unknown>): boolean =>
    data.includes(fold(`verdict${String(verdict)}`)) &&
    (typeof reason !== "string" || data.includes(fold(`reason${reason}`)));

  const text = withoutReasoning(reply, question)
    .replace(/```(?:json)?\s*(?=\{)|(?<=\})\s*```/g, "\n")
    .trim();
  const objects = objectsWith("verdict", text);
  const valid = objects.findLast((found) => !isQuoted(found.value) && isStandalone(found, text));
  const answer = valid ?? findMalformedAnswer(text);
  const verdict = matchVerdict(answer?.value["verdict"], allowed);
  if (!answer || verdict === undefined || isQuoted(answer.value) || !isStandalone(answer, text)) return null;
  // A malformed answer that ends where a valid inner object ends has picked up that object's verdict, not the judge's.
  if (!valid && objects.some(({ start, end }) => start > answer.start && end === answer.end)) return null;
  if (verdict === "pass" && proseFails(text, [answer, ...objects])) return null;

  // Reject a reply that also states a different verdict, in JSON or in prose, outside a quotation.
  const isInQuotation = (index: number): boolean =>
    objects.some((found) => encloses(found, index) && isQuoted(found.value));
  for (const { 0: statement, 1: other, index } of text.matchAll(STATED_VERDICT)) {
    // Inside the answer object only a second "verdict" key counts, since its reason may discuss other verdicts.
    const isReason = valid !== undefined && encloses(valid, index) && !/^verdict"\s*:/.test(statement);
    if (!isReason && !isInQuotation(index) && (matchVerdict(other, allowed) ?? verdict) !== verdict) {
      return null;
    }
  }
  const { reason } = answer.value;
  return { verdict, reason: typeof reason === "string" ? truncateReason(reason) : "" };
}
