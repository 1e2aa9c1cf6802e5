// Lenient readers for untrusted JSON. A field of the wrong type reads as empty, so that metering never throws.
import { isRecord } from "@evalfarm/util";

export type JsonObject = Record<string, unknown>;

export function recordIn(value: unknown): JsonObject {
  return isRecord(value) ? value : {};
}

export function recordsIn(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

export function textIn(value: unknown): string {
  return typeof value === "string" ? value : "";
}

/** Reads a short identifier, such as a model's name or a stop reason. */
export function nameIn(value: unknown): string | null {
  return textIn(value).slice(0, 200) || null;
}

export function countIn(value: unknown): number | null {
  return typeof value === "number" && value >= 0 && value < 1e12 ? Math.round(value) : null;
}

/** Reads a message's content, which is a string or a list of parts with a `text` each. */
export function contentTextIn(value: unknown): string {
  return recordsIn(value).reduce((whole, { text }) => whole + textIn(text), textIn(value));
}
