/** A source that breaks this many times in a row at the same byte is faulty, and not just interrupted. */
const MAX_BREAKS = 20;

/**
 * A download that goes on where it broke.
 * @param open gives the bytes from `offset` on. It does its own retrying: if it rejects, so does the download.
 */
export async function* resumable(
  open: (offset: number) => Promise<AsyncIterable<Uint8Array>>,
): AsyncGenerator<Uint8Array> {
  for (let [offset, breaks] = [0, 1]; ; breaks += 1) {
    const source = await open(offset);
    let isWithReader = false;
    try {
      for await (const chunk of source) {
        [offset, breaks, isWithReader] = [offset + chunk.length, 1, true];
        yield chunk;
        isWithReader = false;
      }
      return;
    } catch (error) {
      // A stream that is destroyed throws its error into the generator that feeds it.
      if (isWithReader || breaks === MAX_BREAKS) throw error;
    }
  }
}
