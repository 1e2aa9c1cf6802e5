import { createHash } from "node:crypto";
import { relativePathSchema } from "@evalfarm/protocol";
import { LIMITS, MIB } from "@evalfarm/util";
import { extract, type Header } from "tar-stream";
import {
  type Collect,
  type CollectedEntry,
  type CollectedFolder,
  SANDBOX_PATHS,
  type SandboxResult,
} from "../sandbox.ts";

export type Collected = SandboxResult["collected"];

const FOLDERS: readonly CollectedFolder[] = ["outputs", "workspace"];
/** The snapshot's own files, and as many again. */
const MAX_ENTRIES = 2 * LIMITS.snapshotFiles;
const MAX_NAME_BYTES = 64 * MIB;

/** Reads the tar that comes out of a sandbox. Nothing of it touches the disk, and none of it is trusted. */
export class Collector {
  /** Null as soon as it is too large. Rejects for what is not a tar of our folders. */
  readonly collected: Promise<Collected | null>;
  readonly #archive = extract();
  readonly #collect: Collect;
  readonly #entries = {
    outputs: new Map<string, CollectedEntry>(),
    workspace: new Map<string, CollectedEntry>(),
  };
  readonly #left: { entries: number; names: number; content: number; kept: number };

  /** `diskBytes` is what the folders can really hold. Only sparse files add up to more. */
  constructor(collect: Collect, diskBytes: number) {
    this.#collect = collect;
    this.#left = { entries: MAX_ENTRIES, names: MAX_NAME_BYTES, content: diskBytes, kept: collect.maxBytes };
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
    const left = this.#left;
    left.entries -= 1;
    left.names -= header.name.length + (header.linkname?.length ?? 0);
    left.content -= header.size;
    if (!(left.entries >= 0 && left.names >= 0 && left.content >= 0 && header.size >= 0)) return false;
    if (header.type === "directory") return true;

    const { folder, path } = locate(header.name);
    const entries = this.#entries[folder];
    // A name that is not UTF-8 cannot be told from others like it, nor written back.
    if (path.includes("\uFFFD") || (header.type !== "file" && header.type !== "symlink")) {
      entries.set(path, { kind: "special", path });
      if (header.type === "link") {
        // tar shows whichever name it met first as a plain file.
        const first = locate(header.linkname);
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
    if (keep && known?.size !== header.size && header.size > left.kept) return false;
    const { hash, content } = await digest(body, keep);
    const isNew = content !== undefined && hash !== known?.hash;
    if (isNew && (left.kept -= header.size) < 0) return false;
    const executable = (header.mode & 0o100) !== 0;
    entries.set(path, { kind: "file", path, size: header.size, executable, hash, ...(isNew && { content }) });
    return true;
  }
}

function locate(name: string): { folder: CollectedFolder; path: string } {
  for (const folder of FOLDERS) {
    const prefix = `${SANDBOX_PATHS[folder].slice(1)}/`;
    const path = name.slice(prefix.length);
    if (name.startsWith(prefix) && relativePathSchema.safeParse(path).success) return { folder, path };
  }
  throw new Error(`The sandbox sent a file from outside its folders: ${JSON.stringify(name.slice(0, 200))}`);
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
