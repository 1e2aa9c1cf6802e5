import type { Blobs } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import { PARALLEL_BLOBS } from "./store/blobs.ts";

const MAX_BATCH_BYTES = 16 * MIB;

/** Loads items in order, several at a time, so that each does not wait for S3 in turn. Large ones go one by one. */
export async function* readAhead<Item, Loaded>(
  items: AsyncIterable<Item>,
  blobs: Blobs,
  load: (item: Item, blobs: Blobs) => Promise<Loaded>,
): AsyncGenerator<Loaded> {
  let [batch, width, bytes]: [Item[], number, number] = [[], 1, 0];
  const counting: Blobs = {
    read: (hash) => blobs.read(hash).then((content) => ((bytes += content.length), content)),
    write: (content) => blobs.write(content),
  };
  const loadBatch = (): Promise<Loaded[]> => Promise.all(batch.map((item) => load(item, counting)));
  for await (const item of items) {
    if (batch.push(item) < width) continue;
    yield* await loadBatch();
    const fitting = Math.ceil((MAX_BATCH_BYTES * width) / (bytes + 1));
    [batch, width, bytes] = [[], Math.min(PARALLEL_BLOBS, 2 * width, fitting), 0];
  }
  yield* await loadBatch();
}
