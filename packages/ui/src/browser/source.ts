import type { GradeLabel, LabelDraft, LabelFile, Preview } from "@evalfarm/protocol";
import { linesOf } from "@evalfarm/util";
import type { Trace } from "../pages/page.ts";

/** The first batch is small, so that the table's first page shows at once. */
const [FIRST_BATCH, MAX_BATCH] = [500, 20_000];

export interface RunLabels {
  labels: GradeLabel[];
  /** Set if only the browser has them, so that they must be downloaded. */
  file?: LabelFile;
  /** The `by` of the reader's own labels. */
  me: string | null;
  /** The command that scores them. */
  command: string;
}

/** Where readers' labels of grades are kept. `address` is a trace's, and so also names its run. */
export interface LabelStore {
  read(address: string): Promise<RunLabels>;
  write(address: string, trace: Trace, draft: LabelDraft): Promise<void>;
}

/** Where a report's attempts come from: the files beside it, or a farm. */
export interface AttemptSource {
  previews(): AsyncIterable<Preview[]>;
  /** One case's, from a source that finds them sooner than `previews` would reach them. */
  previewsOf?(caseId: string): AsyncIterable<Preview[]>;
  trace(address: string): Promise<Trace>;
  labels?: LabelStore;
}

/** Safari cannot iterate over a stream. */
async function* chunksOf(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = stream.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    await reader.cancel();
  }
}

/** The values of a stream's lines, in batches so that the page can render between them. */
export async function* batchesOf<Value>(
  stream: ReadableStream<Uint8Array>,
  parse: (line: string) => Value | Value[],
): AsyncGenerator<Value[]> {
  let batch: Value[] = [];
  let size = FIRST_BATCH;
  for await (const line of linesOf(chunksOf(stream))) {
    if (batch.push(...([parse(line)].flat() as Value[])) < size) continue;
    yield batch;
    batch = [];
    size = Math.min(MAX_BATCH, 4 * size);
  }
  yield batch;
}
