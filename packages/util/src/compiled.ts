import * as z from "zod";

/** For a schema that reads every case, job or attempt. It becomes generated code when first used, with the same issues. */
export function compiled<Schema extends z.ZodType>(schema: Schema): z.ZodLazy<Schema> {
  return z.lazy(() => z.compile(schema));
}
