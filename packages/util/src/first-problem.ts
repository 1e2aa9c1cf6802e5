import type * as z from "zod";

/**
 * Options that make `safeParse` stop at the first issue, where it would otherwise keep one for each of a million bad
 * entries. `abortEarly` is internal to zod, so a test guards it. Without `async: false`, each parse is several times
 * slower.
 */
export const STOP_AT_FIRST_PROBLEM: z.core.ParseContextInternal<z.core.$ZodIssue> = {
  async: false,
  abortEarly: true,
};
