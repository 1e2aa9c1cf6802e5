import { KIB } from "@evalfarm/util";
import { Decompress } from "fzstd";

const MAGIC = 0xfd2fb528;
const BLOCK_BYTES = 128 * KIB;
const RUN_LENGTH_BLOCK = 1;
/** Zstandard's default level needs 16, and level 19 needs 64. */
const MAX_MOVES_PER_BYTE = 256;

/** Inflates any number of frames to at most `bytes`, in time proportional to that. */
export function inflateZstd(packed: Buffer, bytes: number): Uint8Array {
  if (bytesMoved(packed) > MAX_MOVES_PER_BYTE * (bytes + BLOCK_BYTES)) {
    throw new Error("an entry's Zstandard window is out of all proportion to its declared size");
  }
  const inflated = new Uint8Array(bytes);
  let filled = 0;
  new Decompress((block) => {
    if (filled + block.length > bytes) throw new Error("an entry is larger than it declares");
    inflated.set(block, filled);
    filled += block.length;
  }).push(packed, true);
  return inflated.subarray(0, filled);
}

/** fzstd moves its whole window after each block, and a few bytes of header can ask for a window of 2 GiB. See RFC 8878. */
function bytesMoved(packed: Buffer): number {
  let moved = 0;
  for (let at = 0; at < packed.length;) {
    if (packed.readUInt32LE(at) !== MAGIC) {
      // A skippable frame, or else damage that the decoder refuses.
      at += 8 + packed.readUInt32LE(at + 4);
      continue;
    }
    const { window, headerBytes, checksumBytes } = frameHeader(packed.subarray(at));
    at += headerBytes;
    for (let last = false; !last; moved += window) {
      const block = packed.readUIntLE(at, 3);
      last = (block & 1) === 1;
      at += 3 + (((block >> 1) & 3) === RUN_LENGTH_BLOCK ? 1 : block >> 3);
    }
    at += checksumBytes;
  }
  return moved;
}

function frameHeader(frame: Buffer): { window: number; headerBytes: number; checksumBytes: number } {
  const flags = frame.readUInt8(4);
  // A single segment states no window, and uses its content's size.
  const singleSegment = (flags >> 5) & 1;
  const dictionaryBytes = (1 << (flags & 3)) >> 1;
  const sizeAt = 6 - singleSegment + dictionaryBytes;
  const sizeBytes = flags >> 6 ? 1 << (flags >> 6) : singleSegment;
  const descriptor = frame.readUInt8(5);
  return {
    window: singleSegment
      ? frame.readUIntLE(sizeAt, Math.min(sizeBytes, 6))
      : 2 ** (10 + (descriptor >> 3)) * (1 + (descriptor & 7) / 8),
    headerBytes: sizeAt + sizeBytes,
    checksumBytes: flags & 4,
  };
}
