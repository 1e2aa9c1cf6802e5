import { describeIssue, parseOrThrow } from "@evalfarm/formats";
import { UserError } from "@evalfarm/util";
import type * as z from "zod";

/** Plain JavaScript gets no help from the types, and a misspelt option would change a verdict unseen. */
export function checked<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  caller: string,
): z.output<Schema> {
  return parseOrThrow(schema, value, (issue) => {
    const problem =
      issue.code === "unrecognized_keys" ? `unknown key \`${issue.keys[0]}\`.` : describeIssue(issue);
    return new UserError(`${caller}: ${problem}`);
  });
}
