import { LIMITS, UserError, excessInJson } from "@evalfarm/util";
import { parseJsonText, rewriteNumbers } from "../json-text.ts";
import { type FileKind, readBytes, rejectExcess, requireUtf8 } from "../text-file.ts";

export const RESULT_FILE: FileKind = {
  noun: "result file",
  maxBytes: LIMITS.resultFileBytes,
  ifTooLarge: "Log less for each sample, or evaluate fewer cases at a time.",
};

export const IF_CUT_OFF =
  "It may have been cut off: check that the command finishes writing its results, and writes nothing else there.";

/** Python writes these bare. `1e999` is valid JSON, and parses as infinity. */
const NON_FINITE: Readonly<Record<string, string>> = {
  NaN: "null",
  Infinity: "1e999",
  "-Infinity": "-1e999",
};

export function readResultFile(path: string): Promise<Uint8Array> {
  return readBytes(path, RESULT_FILE);
}

export function resultText(name: string, content: Uint8Array): string {
  return requireUtf8(name, content, "Have it written as UTF-8, and check that it was not cut off.");
}

export function resultJson(name: string, text: string): unknown {
  if (/^\{.*\}\r?\n\{/.test(text.slice(0, text.indexOf("\n") + 2))) {
    throw new UserError(`${name} is JSON Lines, which has only the rows. Have the tool write a .json file.`);
  }
  if (!/NaN|Infinity/.test(text)) return parseJsonText(text, name, IF_CUT_OFF);
  // Before the rewriting, which would be slow over so many numbers.
  rejectExcess(name, excessInJson(text));
  return parseJsonText(strictJson(text), name, IF_CUT_OFF);
}

function strictJson(text: string): string {
  return rewriteNumbers(text, (spelling) => NON_FINITE[spelling] ?? spelling);
}

/** For a text that is known to be within the limits. */
export function parseLeniently(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(strictJson(text));
  }
}
