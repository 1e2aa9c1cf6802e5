import { LIMITS, UserError } from "@evalfarm/util";
import type * as z from "zod";
import { parseJsonText } from "./json-text.ts";
import { describeIssue, parseOrThrow } from "./schema-problems.ts";
import { readTextFile } from "./text-file.ts";

/** @param noun as in "verdict file". */
export async function readJsonFile<Schema extends z.ZodType>(
  path: string,
  schema: Schema,
  noun: string,
): Promise<z.output<Schema>> {
  const cure = `Check that it is the whole ${noun}.`;
  const text = await readTextFile(path, { noun, maxBytes: LIMITS.resultFileBytes, ifTooLarge: cure });
  return parseOrThrow(
    schema,
    parseJsonText(text, path, cure),
    (issue) => new UserError(`${path} is no ${noun}: ${describeIssue(issue)}`),
  );
}
