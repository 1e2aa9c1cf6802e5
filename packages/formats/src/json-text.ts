import { messageOf, UserError, endOfString, excessInJson } from "@evalfarm/util";
import { countMatches } from "./count-matches.ts";
import { rejectExcess } from "./text-file.ts";

/** Pieces are joined in batches of this size, since millions of short strings take far more memory than their text. */
const PIECES_AT_ONCE = 10_000;

/** `where` is the file, with its line if the text is one line of it. */
export function parseJsonText(text: string, where: string, fix: string): unknown {
  if (text.trim() === "") throw new UserError(`${where} is empty. ${fix}`);
  rejectExcess(where, excessInJson(text));
  try {
    return JSON.parse(text);
  } catch (cause) {
    const problem = withLine(messageOf(cause), text).replace(/\s+/g, " ");
    throw new UserError(`${where} is not valid JSON (${problem}). ${fix}`, { cause });
  }
}

/** Turns the offset in Node 20's error message into a line number. */
function withLine(problem: string, text: string): string {
  if (!text.includes("\n")) return problem;
  return problem.replace(
    /at position (\d+)$/,
    (_, offset: string) => `on line ${1 + countMatches(text.slice(0, Number(offset)), /\n/g)}`,
  );
}

/** Rewrites the numbers, `NaN` and `Infinity` that are outside strings, before `JSON.parse` rounds or refuses them. */
export function rewriteNumbers(json: string, rewrite: (spelling: string) => string): string {
  const tokens = /"|NaN|-?Infinity|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
  const pieces: string[] = [];
  let rewritten = "";
  let copied = 0;
  for (let token = tokens.exec(json); token; token = tokens.exec(json)) {
    if (token[0] === '"') {
      tokens.lastIndex = endOfString(json, token.index);
      continue;
    }
    const replacement = rewrite(token[0]);
    if (replacement === token[0]) continue;
    pieces.push(json.slice(copied, token.index), replacement);
    if (pieces.length >= PIECES_AT_ONCE) rewritten += pieces.splice(0).join("");
    copied = tokens.lastIndex;
  }
  return rewritten + pieces.join("") + json.slice(copied);
}
