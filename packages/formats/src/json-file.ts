import { LIMITS } from "@evalfarm/util";
import type * as z from "zod";
import { parseJsonText } from "./json-text.ts";
import { describeIssue, parseOrThrow } from "./schema-problems.ts";
import { readTextFile } from "./text-file.ts";

/** @param noun as in "verdict file". */
export async function readJsonFile<Value>(
  path: string,
  schema: z.ZodType<Value>,
  noun: string,
): Promise<Value> {
  const fix = `Check that it is the whole ${noun}.`;
  const text = await readTextFile(path, { noun, maxBytes: LIMITS.resultFileBytes, ifTooLarge: fix });
  const json = parseJsonText(text, path, fix);
  return parseOrThrow(schema, json, (issue) => `${path} is not a ${noun}: ${describeIssue(issue)}`);
}
