import { isRecord, parseJson } from "./json.ts";

/** Only the last objects are tried, which bounds the time on a text that is full of braces. */
const MAX_STARTS = 200;

/** A JSON object inside a longer text, with its offsets. */
export interface FoundObject {
  value: Record<string, unknown>;
  start: number;
  end: number;
}

/** Parses the object that opens at `start`. Accepts raw line breaks inside strings, which models often write. */
function objectAt(text: string, start: number): FoundObject | null {
  const tokens = /"[^"\\]*(?:\\[^][^"\\]*)*"|[{}]/g;
  let [depth, json, copied] = [0, "", start];
  tokens.lastIndex = start;
  for (let token = tokens.exec(text); token; token = tokens.exec(text)) {
    json +=
      text.slice(copied, token.index) +
      token[0].replace(/[\n\r\t]/g, (raw) => JSON.stringify(raw).slice(1, -1));
    copied = tokens.lastIndex;
    depth += Number(token[0] === "{") - Number(token[0] === "}");
    if (depth > 0) continue;
    const value = parseJson(json);
    return isRecord(value) ? { value, start, end: copied } : null;
  }
  return null;
}

/** The JSON objects in a model's reply that have `key`, nested ones too, in order. Models often wrap JSON in prose and code fences. */
export function objectsWith(key: string, reply: string): FoundObject[] {
  const starts: number[] = [];
  for (const { index } of reply.matchAll(/\{\s*"/g)) if (starts.push(index) > MAX_STARTS) starts.shift();
  return starts.flatMap((start) => objectAt(reply, start) ?? []).filter(({ value }) => key in value);
}
