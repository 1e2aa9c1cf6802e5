// A thread's way to the store. The main thread makes every write, in order and under its lease.
import type { Hash } from "@evalfarm/protocol";
import { Readable } from "node:stream";
import type { BirpcReturn } from "birpc";
import type { RunBlobs } from "../store/blobs.ts";
import type { Database, Statement } from "../store/database.ts";
import { SqliteDatabase } from "../store/sqlite.ts";
import { type Store, storeOn } from "../store/store.ts";

export interface DatabaseHost extends Pick<Database, "commit"> {
  describe(): Pick<Database, "dialect" | "format" | "folder">;
  row(query: Statement): Promise<unknown>;
  rows(query: Statement): Promise<unknown[]>;
}

/** By their texts, since each thread numbers its statements for itself. */
const statementNames = new Map<string, string>();

function renamed(statement: Statement): Statement {
  const { name, text, values, isLookup } = statement;
  if (!name) return statement;
  if (!statementNames.has(text)) statementNames.set(text, `t${statementNames.size}`);
  return { name: statementNames.get(text), text, values, isLookup };
}

export function hostDatabase(db: Database): DatabaseHost {
  return {
    describe: () => ({ dialect: db.dialect, format: db.format, folder: db.folder }),
    row: (query) => db.row(renamed(query)),
    rows: (query) => db.rows(renamed(query)),
    commit: (statements) => db.commit(statements.map(renamed)),
  };
}

/** SQLite works on the thread that calls it, so reads get a connection of their own. It has no blobs. */
export async function sharedStore(host: BirpcReturn<DatabaseHost, object>): Promise<Store> {
  const { dialect, format, folder } = await host.describe();
  const own = folder === undefined ? undefined : await SqliteDatabase.open(folder, "copier");
  const reader = own ?? (host as Pick<Database, "row" | "rows">);
  const db: Database = {
    dialect,
    format,
    row: (query) => reader.row(query),
    rows: (query) => reader.rows(query),
    commit: (statements) => host.commit(statements),
    close: async () => own?.close(),
  };
  return storeOn(db, null);
}

export interface BlobHost {
  readBlob(hash: Hash): Promise<Uint8Array>;
  writeBlob: RunBlobs["write"];
  /** The next chunk of a stream that the caller has numbered, or null at its end. */
  nextChunk(stream: number, hash: Hash): Promise<Uint8Array | null>;
  closeStream(stream: number): void;
}

/** @param ended closes the streams that are left. */
export function hostBlobs(blobs: RunBlobs, ended: AbortSignal): BlobHost {
  const streams = new Map<number, { source: Readable; chunks: AsyncIterator<Uint8Array, undefined> }>();
  ended.addEventListener("abort", () => streams.forEach(({ source }) => source.destroy()));
  return {
    readBlob: (hash) => blobs.read(hash),
    writeBlob: (content) => blobs.write(content),
    async nextChunk(stream, hash) {
      if (!streams.has(stream)) {
        const source = blobs.open(hash);
        streams.set(stream, { source, chunks: source[Symbol.asyncIterator]() });
      }
      return (await streams.get(stream)?.chunks.next())?.value ?? null;
    },
    closeStream(stream) {
      streams.get(stream)?.source.destroy();
      streams.delete(stream);
    },
  };
}

export function sharedBlobs(host: BirpcReturn<BlobHost, object>): RunBlobs {
  let streams = 0;
  async function* chunksOf(hash: Hash): AsyncGenerator<Uint8Array> {
    const stream = streams++;
    try {
      for (let chunk; (chunk = await host.nextChunk(stream, hash));) yield chunk;
    } finally {
      await host.closeStream(stream);
    }
  }
  return {
    async read(hash) {
      const { buffer, byteOffset, length } = await host.readBlob(hash);
      return Buffer.from(buffer, byteOffset, length);
    },
    write: (content) => host.writeBlob(content),
    open: (hash) => Readable.from(chunksOf(hash), { objectMode: false }),
  };
}
