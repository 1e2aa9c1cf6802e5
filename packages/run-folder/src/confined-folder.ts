import type { Stats } from "node:fs";
import { readFile, realpath, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import { parseOwnJson } from "@evalfarm/util";
import type * as z from "zod";

/** Reads a run folder that anyone may have made: only its regular files, and none that a link leads outside it. */
export class ConfinedFolder {
  readonly path: string;

  /** @param path with no link in it. */
  constructor(path: string) {
    this.path = path;
  }

  /** A file's real path. Undefined if it is missing, or may not be read. */
  async locate(file: string): Promise<{ path: string; stats: Stats } | undefined> {
    const path = await realpath(join(this.path, file)).catch(() => "");
    const stats = path.startsWith(join(this.path, sep)) ? await stat(path).catch(() => null) : null;
    return stats?.isFile() ? { path, stats } : undefined;
  }

  /** Empty if the file cannot be read. */
  async text(file: string): Promise<string> {
    const found = await this.locate(file);
    return found ? readFile(found.path, "utf8").catch(() => "") : "";
  }

  /** Undefined if it is missing, unreadable or does not match `schema`. */
  async json<Value>(file: string, schema: z.ZodType<Value>): Promise<Value | undefined> {
    return schema.safeParse(parseOwnJson(await this.text(file))).data;
  }
}
