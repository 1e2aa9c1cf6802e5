import { EXPRESSION, numbersIn } from "./parse-numbers.ts";

/** The final answer is near the end of an output, so only this much of the end is searched. */
const TAIL_CHARS = 10_000;

const BOX = /\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}/g;
const TAG = /<answer>([^<]+)<\/answer>/g;
const REST_OF_SENTENCE = String.raw`((?:[^.\n]|\.(?=\S))+)`;
/** Many replies open with "Answer:" and go on to work it out, so after that prefix a number must come first. */
const NUMBER_FIRST = String.raw`(?=(?:[\s:*\p{Sc}\p{Pd}−(]|\\[($])*(?:[\p{N}.]|\\[dt]?frac))`;
/** Matches a stated answer: GSM8K's `#### 18`, `Final answer: she has 18`, `Answer: 18 jars` and `So the answer is 18`. */
const STATEMENT = new RegExp(
  [
    String.raw`^#### ?([^\p{L}\n]+)$`,
    String.raw`^[ *#]*final answer\**:${REST_OF_SENTENCE}`,
    String.raw`(?:^[ *#]*answer\**:|(?:^|\. |\b(?:so|thus|therefore),? )\**the (?:final |correct )?answer is\b)${NUMBER_FIRST}[:*\s]*${REST_OF_SENTENCE}`,
  ].join("|"),
  "gimu",
);
const RETRACTION = /\b(?:wait|actually|correction|mistake|wrong|instead|but|however|no,)/i;

interface MarkedAnswer {
  index: number;
  result: string;
}

function afterLastEquals(text: string): string {
  return (text.split(/=|≈|\\approx/).at(-1) ?? "").trim().replace(/^- /, "-");
}

/** A `\boxed{}` holds only the answer, so several numbers in it are a list or a formula, not a number. */
function boxed({ index, 1: content = "" }: RegExpExecArray): MarkedAnswer {
  const result = afterLastEquals(content);
  return { index, result: numbersIn(result).numbers.length > 1 ? EXPRESSION : result };
}

/** The last stated answer, if it has exactly one number and the text does not go on to retract it. */
function stated(text: string): MarkedAnswer[] {
  const match = [...text.matchAll(STATEMENT)].at(-1);
  if (!match) return [];
  const result = afterLastEquals((match[1] ?? match[2] ?? match[3] ?? "").replace(/ \([^()]*\)/g, ""));
  const after = text.slice(match.index + match[0].length);
  const retraction = after.search(RETRACTION);
  const isRetracted = retraction >= 0 && /\d/.test(after.slice(retraction));
  return numbersIn(result).numbers.length === 1 && !isRetracted ? [{ index: match.index, result }] : [];
}

/** The last part of a text that is marked as its final answer, or else all of the text after any `</think>`. */
export function finalAnswerOf(solution: string): string {
  const text = solution.trimEnd().slice(-TAIL_CHARS).split("</think>").at(-1) ?? "";
  const marks = [
    ...[...text.matchAll(BOX)].map(boxed),
    ...[...text.matchAll(TAG)].map(({ index, 1: result = "" }) => ({ index, result })),
    ...stated(text),
  ];
  return marks.sort((a, b) => a.index - b.index).at(-1)?.result ?? text;
}
