import { readFile } from "node:fs/promises";
import { parseOwnJson } from "@evalfarm/util";
import type * as z from "zod";

/** Reads a JSON file that evalfarm wrote. Undefined if it is missing, unreadable or does not match `schema`. */
export async function readStored<Value>(path: string, schema: z.ZodType<Value>): Promise<Value | undefined> {
  return schema.safeParse(parseOwnJson(await readFile(path, "utf8").catch(() => ""))).data;
}
