import * as z from "zod";
import { excessInJson } from "./json-scan.ts";
import { LIMITS } from "./limits.ts";
import type { ParseLimits } from "./parsed-size.ts";

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };

function isJson(value: unknown, levels: number): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  if (typeof value !== "object" || levels === 0) return false;
  return Object.values(value).every((child) => isJson(child, levels - 1));
}

/** Unlike `z.json()`, this bounds the depth and hands the value on untouched. Pure, so that pages bundle no zod. */
export const jsonSchema = /* @__PURE__ */ z.custom<Json>((value) => isJson(value, LIMITS.nesting), {
  error: () =>
    `must be text, a finite number, a boolean, or lists and objects of them at most ${LIMITS.nesting} deep`,
});

/** How a value reaches a command or a reader: text as it is, anything else as JSON. */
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

/** For a run folder's documents, which are as large as their run. */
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
