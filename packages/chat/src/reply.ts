import { isRecord, parseJson } from "@evalfarm/util";

const MAX_STARTS = 200;

/** A JSON object in a reply, and where it stands. */
export interface FoundObject {
  value: Record<string, unknown>;
  start: number;
  end: number;
}

/** The object that opens here, with the raw line breaks that models leave inside its strings escaped. */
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

/** In the order in which they open, nested ones too. Models wrap JSON in prose and fences, whatever they are told. */
export function objectsWith(key: string, reply: string): FoundObject[] {
  const starts: number[] = [];
  for (const { index } of reply.matchAll(/\{\s*"/g)) if (starts.push(index) > MAX_STARTS) starts.shift();
  return starts.flatMap((start) => objectAt(reply, start) ?? []).filter(({ value }) => key in value);
}
