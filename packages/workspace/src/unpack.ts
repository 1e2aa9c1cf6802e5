import { Readable, type Transform, pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { MIB, sum } from "@evalfarm/util";
import { extract } from "tar-stream";

export type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;
type Unpacker = (packed: Chunks, depth: number) => AsyncIterable<Buffer>;

/** The limit for formats that cannot be streamed, such as zip, whose index is at the end. */
const MAX_BUFFERED_BYTES = 256 * MIB;
/** How deeply archives may nest. This also stops an archive that contains itself. */
const MAX_DEPTH = 4;
const XML_TAG = /<[^<>]*>/g;

function piped(packed: Chunks, decoder: NodeJS.ReadWriteStream): Readable {
  // The callback can ignore errors, since `pipeline` passes them on to whoever reads the decoder.
  return pipeline(Readable.from(packed), decoder as Transform, () => undefined);
}

/** Strips XML tags, since Office formats split the text of a cell or paragraph across several elements. */
async function* withoutTags(xml: Chunks): AsyncGenerator<Buffer> {
  let unclosed = "";
  for await (const chunk of xml) {
    const text = (unclosed + chunk.toString("latin1")).replace(XML_TAG, " ");
    const start = text.indexOf("<", text.length - 4096);
    unclosed = start < 0 ? "" : text.slice(start);
    yield Buffer.from(text.slice(0, text.length - unclosed.length), "latin1");
  }
}

async function* unzip(packed: Chunks, depth: number): AsyncGenerator<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of packed) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_BUFFERED_BYTES) return;
  }
  const { default: yauzl } = await import("yauzl");
  const zip = await yauzl.fromBufferPromise(Buffer.concat(chunks.splice(0)), { decodeStrings: false });
  for await (const entry of zip.eachEntry()) {
    if (!entry.canDecodeFileData()) continue;
    const content = unpacked(await zip.openReadStreamPromise(entry), depth);
    yield* entry.fileNameRaw.toString().endsWith(".xml") ? withoutTags(content) : content;
  }
}

async function* untar(packed: Chunks, depth: number): AsyncGenerator<Buffer> {
  const entries = extract();
  piped(packed, entries as unknown as NodeJS.ReadWriteStream);
  for await (const entry of entries) yield* unpacked(entry as AsyncIterable<Buffer>, depth);
}

async function* unbzip2(packed: Chunks): AsyncGenerator<Buffer> {
  const decoder = (await import("unbzip2-stream")).default();
  const blocks: Buffer[] = [];
  // The decoder has no backpressure, so throw to cap its output. After any error, its own or that one, it stops decoding.
  decoder.on("error", () => undefined);
  decoder.on("data", (block: Buffer) => {
    blocks.push(block);
    if (sum(blocks, ({ length }) => length) > MAX_BUFFERED_BYTES) throw new Error("too large");
  });
  for await (const chunk of packed) {
    decoder.write(chunk);
    yield* blocks.splice(0);
  }
  decoder.end();
  yield* blocks;
}

async function* unxz(packed: Chunks): AsyncGenerator<Buffer> {
  const { XzReadableStream } = (await import("xz-decompress")).default;
  const source = Readable.toWeb(Readable.from(packed)) as ConstructorParameters<typeof XzReadableStream>[0];
  for await (const chunk of new XzReadableStream(source)) yield Buffer.from(chunk);
}

async function* unzstd(packed: Chunks): AsyncGenerator<Buffer> {
  const { Decompress } = await import("fzstd");
  const blocks: Buffer[] = [];
  const decoder = new Decompress((block) => blocks.push(Buffer.from(block)));
  for await (const chunk of packed) {
    // Feed it small pieces, since four bytes can expand to a block of 128 KiB.
    for (let at = 0; at < chunk.length; at += 1024) {
      decoder.push(chunk.subarray(at, at + 1024));
      yield* blocks.splice(0);
    }
  }
}

/** Formats are recognized by their magic bytes, in hex, since a backup may have any file name. */
const FORMATS: readonly (readonly [RegExp, Unpacker])[] = [
  [/^504b0304/, unzip],
  [/^1f8b08/, (packed) => piped(packed, createGunzip())],
  [/^425a683\d314159/, unbzip2],
  [/^fd377a585a00/, unxz],
  [/^28b52ffd/, unzstd],
  [/^.{514}7573746172/, untar],
];

/** A file's content, decompressed and unarchived. For a corrupt archive, yields what comes before the corruption. */
export async function* unpacked(content: Chunks, depth = 0): AsyncGenerator<Buffer> {
  const chunks = (async function* (): AsyncGenerator<Buffer> {
    yield* content;
  })();
  try {
    const first = await chunks.next();
    if (first.done) return;
    const whole = (async function* (): AsyncGenerator<Buffer> {
      yield first.value;
      yield* chunks;
    })();
    const head = first.value.toString("hex", 0, 262);
    const unpack = depth < MAX_DEPTH ? FORMATS.find(([magic]) => magic.test(head))?.[1] : undefined;
    if (!unpack) return yield* whole;
    try {
      yield* unpacked(unpack(whole, depth + 1), depth + 1);
    } catch (error) {
      // Rethrow I/O errors, so that an unreadable file is not reported as free of leaks.
      if (error instanceof Error && "syscall" in error) throw error;
    }
  } finally {
    await chunks.return(undefined);
  }
}
