import { excessInJson } from "./json-scan.ts";
import type { ParseLimits } from "./parsed-size.ts";

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };

/** A string as it is, and any other value as JSON. */
export function asText(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function asJsonFile(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** `undefined` where the text is not JSON or is past a limit, which any schema then refuses. */
export function parseJson(text: string, limits?: ParseLimits): unknown {
  try {
    return excessInJson(text, limits) ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Parses without size limits, for evalfarm's own documents, which grow with their run. */
export function parseOwnJson(text: string): unknown {
  return parseJson(text, { entries: Infinity, parsedBytes: Infinity });
}

/**
 * The lines of a JSONL stream. Node's readline would buffer a thousand of them,
 * however long, and would also break at the U+2028 that JSON leaves bare.
 */
export async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let unended = "";
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = unended + lines[0];
    unended = lines.pop() ?? "";
    yield* lines;
  }
  if (unended !== "") yield unended;
}
