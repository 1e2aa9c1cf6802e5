import { crc32, inflateRawSync } from "node:zlib";
import { LIMITS, UserError, messageOf, formatCount } from "@evalfarm/util";
import type { Entry } from "yauzl";
import { IF_CUT_OFF, RESULT_FILE } from "../result-file.ts";
import { inflateZstd } from "./zstd.ts";

export interface ZipEntry {
  path: string;
  /** As the archive declares it. `read` never inflates more than this. */
  bytes: number;
  read: () => Promise<Uint8Array>;
}

const STORED = 0;
const DEFLATE = 8;
const ZSTANDARD = 93;

export function isZip(content: Uint8Array): boolean {
  return content[0] === 0x50 && content[1] === 0x4b && (content[2] === 3 || content[2] === 5);
}

/** The entries by path. A zip can only be added to, so a later entry supersedes an earlier one of the same path. */
export async function zipEntries(content: Uint8Array, name: string): Promise<Map<string, ZipEntry>> {
  const archive = Buffer.from(content.buffer, content.byteOffset, content.length);
  const refuse = (cause: unknown): never => {
    const message = `${name} is a zip archive that cannot be read (${messageOf(cause)}). ${IF_CUT_OFF}`;
    throw new UserError(message, { cause });
  };
  const { default: yauzl } = await import("yauzl");
  const entries = new Map<string, ZipEntry>();
  try {
    // Decoding would refuse a path such as samples/../a, which a sample's id may give. No path reaches the disk.
    const zip = await yauzl.fromBufferPromise(archive, { decodeStrings: false });
    if (zip.entryCount > LIMITS.entries) {
      throw new UserError(`${name} has over ${formatCount(LIMITS.entries)} files. ${RESULT_FILE.ifTooLarge}`);
    }
    for await (const entry of zip.eachEntry()) {
      const path = entry.fileNameRaw.toString();
      const { fileName, fileDataStart: start } = await zip.readLocalFileHeaderPromise(entry);
      // No checksum covers a path, and a damaged one would make its sample vanish.
      if (!fileName.equals(entry.fileNameRaw)) throw new Error(`the path ${path} is damaged`);
      const read = async (): Promise<Uint8Array> => {
        const inflated = inflate(entry, archive.subarray(start, start + entry.compressedSize));
        if (crc32(inflated) !== entry.crc32) throw new Error(`${path} does not match its checksum`);
        return inflated;
      };
      entries.set(path, { path, bytes: entry.uncompressedSize, read: () => read().catch(refuse) });
    }
  } catch (cause) {
    if (cause instanceof UserError) throw cause;
    refuse(cause);
  }
  return entries;
}

function inflate(entry: Entry, packed: Buffer): Uint8Array {
  if (entry.isEncrypted()) throw new Error("it is encrypted");
  switch (entry.compressionMethod) {
    case STORED:
      return packed;
    case DEFLATE:
      return inflateRawSync(packed, { maxOutputLength: Math.max(entry.uncompressedSize, 1) });
    case ZSTANDARD:
      return inflateZstd(packed, entry.uncompressedSize);
    default:
      throw new Error(`compression method ${entry.compressionMethod} is neither deflate nor Zstandard`);
  }
}
