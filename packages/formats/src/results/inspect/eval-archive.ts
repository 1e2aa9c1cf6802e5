import type { ImportedResults } from "@evalfarm/protocol";
import { formatBytes, GIB, isRecord, LIMITS, UserError } from "@evalfarm/util";
import { RESULT_FILE, resultJson, resultText } from "../result-file.ts";
import { type ZipEntry, zipEntries } from "../zip/entries.ts";
import { importSamples } from "./import-log.ts";
import { type TrimmedSample, sampleTrimmer } from "./trimmed-sample.ts";
import { headerSchema, parseLogPart, sampleSchema } from "./log.ts";

const MAX_ENTRY_BYTES = LIMITS.resultFileBytes;
/** Bounds the time. Memory is bounded by one entry and what `sampleKeeper` keeps. */
const MAX_INFLATED_BYTES = 2 * GIB;

/** Inspect's `.eval`: a zip with a header and one JSON entry for each sample and epoch. */
export async function importEvalArchive(
  content: Uint8Array,
  name: string,
  threshold: number,
): Promise<ImportedResults> {
  const entries = await zipEntries(content, name);
  // The header is written last, so a run that is under way or was killed has only its start.
  const opening = entries.get("header.json") ?? entries.get("_journal/start.json");
  if (!opening) {
    throw new UserError(
      `${name} is a zip archive, but no Inspect log: it has neither header.json nor _journal/start.json. Give an .eval file as Inspect wrote it, or unpack the archive and give the result file inside.`,
    );
  }
  const sampleEntries = [...entries.values()].filter(({ path }) => /^samples\/.*\.json$/s.test(path));
  checkSizes([opening, ...sampleEntries], name);

  const where = (entry: ZipEntry): string => `${entry.path} in ${name}`;
  const read = async (entry: ZipEntry): Promise<unknown> =>
    resultJson(where(entry), resultText(where(entry), await entry.read()));

  const json = await read(opening);
  const header = parseLogPart(
    headerSchema,
    isRecord(json) ? { status: "started", ...json } : json,
    where(opening),
  );
  const keep = sampleTrimmer(header, name);
  const samples: TrimmedSample[] = [];
  for (const entry of sampleEntries) {
    samples.push(keep(parseLogPart(sampleSchema, await read(entry), where(entry))));
  }
  return importSamples(header, samples.toSorted(inLogOrder), name, threshold);
}

function checkSizes(entries: readonly ZipEntry[], name: string): void {
  const largest = entries.reduce((a, b) => (b.bytes > a.bytes ? b : a));
  const total = entries.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const [what, bytes, limit] of [
    [`${largest.path} in ${name}`, largest.bytes, MAX_ENTRY_BYTES],
    [name, total, MAX_INFLATED_BYTES],
  ] as const) {
    if (bytes <= limit) continue;
    throw new UserError(
      `${what} expands to ${formatBytes(bytes)}, and may have at most ${formatBytes(limit)}. ${RESULT_FILE.ifTooLarge}`,
    );
  }
}

/** Entries lie in the order that samples finished. A JSON log has them by epoch and id. */
function inLogOrder(a: TrimmedSample, b: TrimmedSample): number {
  const key = ({ item: { id } }: TrimmedSample): string => (/^\d+$/.test(id) ? id.padStart(20, "0") : id);
  return a.epoch - b.epoch || Number(key(a) > key(b)) - Number(key(a) < key(b));
}
