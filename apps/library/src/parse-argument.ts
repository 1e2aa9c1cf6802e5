import { describeIssue, parseOrThrow } from "@evalfarm/formats";
import type * as z from "zod";

/** Validates an argument at run time, since in plain JavaScript a misspelt option would silently change a verdict. */
export function parseArgument<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  caller: string,
): z.output<Schema> {
  return parseOrThrow(schema, value, (issue) => {
    const problem =
      issue.code === "unrecognized_keys" ? `unknown key \`${issue.keys[0]}\`.` : describeIssue(issue);
    return `${caller}: ${problem}`;
  });
}
