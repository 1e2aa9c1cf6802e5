import { writeFile } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { type Hash, RULES_VERSION, RUN_FOLDER_MARK } from "@evalfarm/protocol";
import { MIB, UserError, codeOf, asJsonFile, compareText } from "@evalfarm/util";
import { type Report, toHtml, toMarkdown } from "@evalfarm/ui";
import { hashFile, hashOf } from "@evalfarm/workspace";
import { PARAMS_FILE, PARAMS_SCHEMA_VERSION } from "./params.ts";

export async function entriesOf(path: string): Promise<string[]> {
  try {
    return await readdir(path);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    if (codeOf(error) === "ENOTDIR") {
      throw new UserError(`${path} is a file, or is inside one. Give --output a new or empty folder.`);
    }
    throw error;
  }
}

async function hashAside(bytes: Uint8Array): Promise<Hash> {
  if (bytes.length < MIB) return hashOf(bytes);
  return Buffer.from(await crypto.subtle.digest("SHA-256", bytes as Uint8Array<ArrayBuffer>)).toString("hex");
}

/** Writes files into an output folder atomically, and records their hashes. */
export class FolderWriter {
  readonly hashes = new Map<string, Hash>();
  readonly staging: string;
  readonly root: string;
  #writes = 0;

  constructor(root: string) {
    this.root = root;
    this.staging = join(root, RUN_FOLDER_MARK, "staging");
  }

  async write(path: string, content: Uint8Array | string): Promise<void> {
    const staged = `next-${(this.#writes += 1)}`;
    const bytes = typeof content === "string" ? Buffer.from(content) : content;
    await mkdir(this.staging, { recursive: true });
    // Both go on in the thread pool while this thread is busy. `fs/promises` would wait for it after each chunk.
    const [hash] = await Promise.all([
      hashAside(bytes),
      promisify(writeFile)(join(this.staging, staged), bytes),
    ]);
    await this.#moveIn(staged, path, hash);
  }

  writeJson(path: string, value: object): Promise<void> {
    return this.write(path, asJsonFile(value));
  }

  async writeReport(report: Report): Promise<void> {
    await this.write("summary.md", toMarkdown(report));
    await this.write("index.html", toHtml(report));
  }

  /** Moves in a file that was written to the same path under `staging`. */
  async adopt(path: string): Promise<void> {
    await this.#moveIn(path, path, await hashFile(join(this.staging, path), MIB));
  }

  async remove(path: string): Promise<void> {
    await rm(join(this.root, path), { recursive: true, force: true });
    this.hashes.delete(path);
  }

  /** @param plan what `verify` recomputes from, or null where there is no verdict to verify. */
  async close(plan: object | null): Promise<void> {
    const own = [...this.hashes].filter(([path]) => !path.startsWith(RUN_FOLDER_MARK));
    const files = Object.fromEntries(own.sort(([a], [b]) => compareText(a, b)));
    if (plan) {
      const versions = { schema_version: PARAMS_SCHEMA_VERSION, rules_version: RULES_VERSION };
      await this.writeJson(PARAMS_FILE, { ...versions, ...plan, files });
    }
    await rm(this.staging, { recursive: true, force: true });
  }

  async #moveIn(staged: string, path: string, hash: Hash): Promise<void> {
    await mkdir(dirname(join(this.root, path)), { recursive: true });
    await rename(join(this.staging, staged), join(this.root, path));
    this.hashes.set(path, hash);
  }
}
