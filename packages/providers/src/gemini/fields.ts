import { recordIn } from "../fields.ts";

/** Reads a request's field, which Google's APIs take in camelCase or in snake_case. */
export function fieldIn(value: unknown, name: string): unknown {
  const record = recordIn(value);
  return record[name] ?? record[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)];
}
