import { createHash } from "node:crypto";
import { relativePathSchema } from "@evalfarm/protocol";
import { LIMITS, MIB, sum } from "@evalfarm/util";
import { extract, type Header } from "tar-stream";
import type { Placement } from "../driver.ts";
import { isWithin } from "../paths.ts";
import {
  type Collect,
  type CollectedEntry,
  type CollectedFolder,
  SANDBOX_PATHS,
  type SandboxResult,
} from "../sandbox.ts";

type Collected = SandboxResult["collected"];

/** `outputs` is the path of a folder to read in place of `SANDBOX_PATHS.outputs`. */
export type CopyOut = Collect & { outputs?: string };

/** Room for a full snapshot, and as many new files. */
const MAX_ENTRIES = 2 * LIMITS.snapshotFiles;
const MAX_NAME_BYTES = 64 * MIB;

/** Reads the tar that comes out of a sandbox. Nothing of it touches the disk, and none of it is trusted. */
export class Collector {
  /** Resolves with null as soon as a size limit is exceeded. Rejects if the stream is not a tar of our folders. */
  readonly collected: Promise<Collected | null>;
  readonly #archive = extract();
  readonly #collect: Collect;
  readonly #folders: [CollectedFolder, string][];
  readonly #entries = {
    outputs: new Map<string, CollectedEntry>(),
    workspace: new Map<string, CollectedEntry>(),
  };
  readonly #remaining: { entries: number; names: number; content: number; kept: number };

  constructor(collect: CopyOut, layout: readonly Placement[]) {
    this.#collect = collect;
    this.#folders = [["outputs", collect.outputs ?? SANDBOX_PATHS.outputs]];
    if (collect.workspace) this.#folders.push(["workspace", SANDBOX_PATHS.workspace]);
    // Only sparse files can add up to more than their file systems hold.
    const content = sum(this.#folders, ([, path]) => capacityOf(path, layout));
    this.#remaining = { entries: MAX_ENTRIES, names: MAX_NAME_BYTES, content, kept: collect.maxBytes };
    this.collected = this.#read();
  }

  /** Needs no backpressure, as reading waits for nothing but the next chunk. */
  write(chunk: Buffer): void {
    this.#archive.write(chunk);
  }

  end(): void {
    this.#archive.end(undefined);
  }

  async #read(): Promise<Collected | null> {
    for await (const source of this.#archive) {
      if (!(await this.#add(source.header, source as AsyncIterable<Buffer>))) return null;
      source.resume();
    }
    return { outputs: [...this.#entries.outputs.values()], workspace: [...this.#entries.workspace.values()] };
  }

  async #add(header: Header, body: AsyncIterable<Buffer>): Promise<boolean> {
    const remaining = this.#remaining;
    remaining.entries -= 1;
    remaining.names -= header.name.length + (header.linkname?.length ?? 0);
    remaining.content -= header.size;
    if (!(remaining.entries >= 0 && remaining.names >= 0 && remaining.content >= 0 && header.size >= 0)) {
      return false;
    }
    if (header.type === "directory") return true;

    const { folder, path } = this.#locate(header.name);
    const entries = this.#entries[folder];
    // A name that is not UTF-8 cannot be told from others like it, nor written back.
    if (path.includes("\uFFFD") || (header.type !== "file" && header.type !== "symlink")) {
      entries.set(path, { kind: "special", path });
      if (header.type === "link") {
        // tar shows whichever name it met first as a plain file.
        const first = this.#locate(header.linkname);
        this.#entries[first.folder].set(first.path, { kind: "special", path: first.path });
      }
      return true;
    }
    if (header.type === "symlink") {
      entries.set(path, { kind: "link", path, target: header.linkname });
      return true;
    }

    const keep = this.#collect.keep(folder, path);
    const known = folder === "workspace" ? this.#collect.known?.get(path) : undefined;
    if (keep && known?.size !== header.size && header.size > remaining.kept) return false;
    const { hash, content } = await digest(body, keep);
    const isNew = content !== undefined && hash !== known?.hash;
    if (isNew && (remaining.kept -= header.size) < 0) return false;
    const executable = (header.mode & 0o100) !== 0;
    entries.set(path, { kind: "file", path, size: header.size, executable, hash, ...(isNew && { content }) });
    return true;
  }

  #locate(name: string): { folder: CollectedFolder; path: string } {
    for (const [folder, root] of this.#folders) {
      const path = name.slice(root.length);
      if (`/${name}`.startsWith(`${root}/`) && relativePathSchema.safeParse(path).success) {
        return { folder, path };
      }
    }
    throw new Error(
      `The sandbox sent a file from outside its folders: ${JSON.stringify(name.slice(0, 200))}`,
    );
  }
}

function capacityOf(folder: string, layout: readonly Placement[]): number {
  const mount = layout.findLast(({ target }) => isWithin(folder, target));
  return mount?.kind === "scratch" ? mount.bytes : LIMITS.snapshotBytes;
}

async function digest(
  body: AsyncIterable<Buffer>,
  keep: boolean,
): Promise<{ hash: string; content?: Buffer }> {
  const hash = createHash("sha256");
  const chunks: Buffer[] = [];
  for await (const chunk of body) {
    hash.update(chunk);
    if (keep) chunks.push(chunk);
  }
  return { hash: hash.digest("hex"), ...(keep && { content: Buffer.concat(chunks) }) };
}
