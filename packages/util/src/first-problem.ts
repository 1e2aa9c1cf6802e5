import type * as z from "zod";

/**
 * For `safeParse`, which otherwise keeps an issue for each of a million wrong entries. zod's own `validate` sets this
 * flag, and only a test holds zod to it. Without `async`, which zod adds, each parse is several times slower.
 */
export const STOP_AT_FIRST_PROBLEM: z.core.ParseContextInternal<z.core.$ZodIssue> = {
  async: false,
  abortEarly: true,
};
