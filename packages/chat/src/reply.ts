import { isRecord, parseJson } from "@evalfarm/protocol";

const MOST_STARTS = 200;

/** The object that opens here, with the raw line breaks that models leave inside its strings escaped. */
function objectAt(text: string, start: number): unknown {
  const tokens = /"[^"\\]*(?:\\[^][^"\\]*)*"|[{}]/g;
  let [depth, json, copied] = [0, "", start];
  tokens.lastIndex = start;
  for (let token = tokens.exec(text); token; token = tokens.exec(text)) {
    json +=
      text.slice(copied, token.index) +
      token[0].replace(/[\n\r\t]/g, (raw) => JSON.stringify(raw).slice(1, -1));
    copied = tokens.lastIndex;
    depth += Number(token[0] === "{") - Number(token[0] === "}");
    if (depth === 0) return parseJson(json);
  }
  return undefined;
}

/** Models wrap JSON in prose and fences, and draft it first, whatever they are told. The last one is their answer. */
export function lastObjectWith(key: string, reply: string): unknown {
  const starts: number[] = [];
  for (const { index } of reply.matchAll(/\{\s*"/g)) if (starts.push(index) > MOST_STARTS) starts.shift();
  for (const index of starts.toReversed()) {
    const found = objectAt(reply, index);
    if (isRecord(found) && key in found) return found;
  }
  return undefined;
}
