import { withProfileRegion } from "@evalfarm/gateway";
import { GIB, MIB, codeOf, resumable } from "@evalfarm/util";
import type { ByteChunks } from "@evalfarm/workspace";
import { MissingObjectError, type ObjectStore, type Presigner } from "./object-store.ts";
import { S3Client, S3Error, type S3Options, type S3Request, xmlField } from "./s3-client.ts";

/** An upload holds one part in memory, to be able to send it again. Some servers need all parts to be of one size. */
const PART_BYTES = 8 * MIB;
/** S3's limit. */
const MAX_SINGLE_PUT_BYTES = 5 * GIB;

/** Yields at least one part, and knows which is the last. */
async function* partsOf(content: ByteChunks): AsyncGenerator<{ body: Uint8Array[]; isLast: boolean }> {
  let [body, room]: [Uint8Array[], number] = [[], PART_BYTES];
  for await (let chunk of content) {
    while (chunk.length > room) {
      yield { body: [...body, chunk.subarray(0, room)], isLast: false };
      [chunk, body, room] = [chunk.subarray(room), [], PART_BYTES];
    }
    body.push(chunk);
    room -= chunk.length;
  }
  yield { body, isLast: true };
}

/** Resolves at the first byte, since a server that is not quite up may send a status and then hang up. */
async function started(body: AsyncIterable<Uint8Array>): Promise<AsyncIterable<Uint8Array>> {
  const rest = body[Symbol.asyncIterator]();
  let first: IteratorResult<Uint8Array> | undefined = await rest.next();
  async function next(): Promise<IteratorResult<Uint8Array>> {
    const result = first ?? rest.next();
    first = undefined;
    return result;
  }
  return { [Symbol.asyncIterator]: () => ({ next, return: rest.return?.bind(rest) }) };
}

class S3Objects implements ObjectStore {
  readonly #client: S3Client;
  readonly #location: string;
  readonly #prefix: string;

  constructor(client: S3Client, bucket: string, prefix: string) {
    this.#client = client;
    this.#location = `s3://${bucket}${prefix}`;
    this.#prefix = prefix;
  }

  readonly presigner: Presigner = {
    download: (key) => this.#client.presign({ method: "GET", path: this.#pathOf(key) }),
    upload: async (key, size) => {
      if (size > MAX_SINGLE_PUT_BYTES) return null;
      // The URL outlives its upload, and must not be able to replace what has been verified.
      const headers = { "content-length": String(size), "if-none-match": "*" };
      return {
        url: await this.#client.presign({ method: "PUT", path: this.#pathOf(key), headers }),
        headers,
      };
    },
  };

  async put(key: string, content: ByteChunks, signal?: AbortSignal): Promise<void> {
    const target = { path: this.#pathOf(key), signal };
    const tags: string[] = [];
    let uploadId: string | undefined;
    try {
      for await (const { body, isLast } of partsOf(content)) {
        if (isLast && uploadId === undefined) {
          await this.#tagOf({ method: "PUT", body, ...target });
          return;
        }
        uploadId ??= await this.#fieldOf({ method: "POST", query: { uploads: "" }, ...target }, "UploadId");
        const query = { partNumber: String(tags.length + 1), uploadId };
        tags.push(await this.#tagOf({ method: "PUT", query, body, ...target }));
      }
      const parts = tags.map(
        (tag, at) => `<Part><PartNumber>${at + 1}</PartNumber><ETag>${tag}</ETag></Part>`,
      );
      const body = [Buffer.from(`<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`)];
      await this.#fieldOf({ method: "POST", query: { uploadId: uploadId ?? "" }, body, ...target }, "ETag");
    } catch (error) {
      if (uploadId === undefined) throw error;
      // An earlier try completed the upload, and its reply was lost.
      if (codeOf(error) === "NoSuchUpload" && (await this.sizeOf(key)) !== null) return;
      const abort = { path: target.path, query: { uploadId }, signal: AbortSignal.abort() };
      await this.#tagOf({ method: "DELETE", ...abort }).catch(() => undefined);
      throw error;
    }
  }

  get(key: string, signal?: AbortSignal): AsyncIterable<Uint8Array> {
    return resumable(async (offset) => {
      const headers = offset > 0 ? { range: `bytes=${offset}-` } : undefined;
      try {
        return await this.#client.send(
          { method: "GET", path: this.#pathOf(key), headers, signal },
          ({ body }) => started(body),
        );
      } catch (error) {
        throw codeOf(error) === "NoSuchKey" ? new MissingObjectError(this.#location, key) : error;
      }
    });
  }

  async sizeOf(key: string): Promise<number | null> {
    try {
      const request = { method: "HEAD", path: this.#pathOf(key) } as const;
      return await this.#client.send(request, ({ headers }) => Number(headers["content-length"]));
    } catch (error) {
      if (codeOf(error) === "404") return null;
      throw error;
    }
  }

  async remove(key: string, signal?: AbortSignal): Promise<void> {
    await this.#tagOf({ method: "DELETE", path: this.#pathOf(key), signal });
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #pathOf(key: string): string {
    return `${this.#prefix}/${key}`;
  }

  /** Sends a request, and returns its reply's ETag. */
  #tagOf(request: S3Request): Promise<string> {
    return this.#client.send(request, ({ body, headers }) => body.dump().then(() => String(headers.etag)));
  }

  /** A slow request gets its 200 early, and so may still fail in the body. */
  #fieldOf(request: S3Request, name: string): Promise<string> {
    return this.#client.send(request, async ({ body }) => {
      const xml = await body.text();
      const value = xmlField(xml, name);
      if (value !== undefined) return value;
      throw new S3Error(
        `${this.#location} failed an upload (${xmlField(xml, "Code") ?? `no ${name}`}).`,
        "transient",
      );
    });
  }
}

/** @param prefix empty, or a path that starts with a slash. */
export async function openS3(bucket: string, prefix: string, options: S3Options): Promise<ObjectStore> {
  const { AWS_REGION, AWS_DEFAULT_REGION } = await withProfileRegion(process.env);
  return new S3Objects(
    new S3Client(bucket, AWS_REGION || AWS_DEFAULT_REGION || "us-east-1", options),
    bucket,
    prefix,
  );
}
