import type { ImportedResults } from "@evalfarm/protocol";
import { compareText, formatBytes, GIB, isRecord, LIMITS, UserError } from "@evalfarm/util";
import { RESULT_FILE, resultJson, resultText } from "../result-file.ts";
import { type ZipEntry, zipEntries } from "../zip/entries.ts";
import { importSamples } from "./import-log.ts";
import { type TrimmedSample, sampleTrimmer } from "./trimmed-sample.ts";
import { headerSchema, parseLogPart, sampleSchema } from "./log.ts";

/** Bounds the time. Memory is bounded by one entry and the trimmed samples. */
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
      `${name} is a zip archive, but not an Inspect log: it has neither header.json nor _journal/start.json. Give an .eval file as Inspect wrote it, or unpack the archive and give the result file inside.`,
    );
  }
  const sampleEntries = [...entries.values()].filter(({ path }) => /^samples\/.*\.json$/s.test(path));
  const where = (entry: ZipEntry): string => `${entry.path} in ${name}`;
  const largest = sampleEntries.reduce((a, b) => (b.bytes > a.bytes ? b : a), opening);
  const total = sampleEntries.reduce((sum, { bytes }) => sum + bytes, opening.bytes);
  checkInflatedSize(where(largest), largest.bytes, LIMITS.resultFileBytes);
  checkInflatedSize(name, total, MAX_INFLATED_BYTES);
  const read = async (entry: ZipEntry): Promise<unknown> =>
    resultJson(where(entry), resultText(where(entry), await entry.read()));

  const json = await read(opening);
  const withStatus = isRecord(json) ? { status: "started", ...json } : json;
  const header = parseLogPart(headerSchema, withStatus, where(opening));
  const trim = sampleTrimmer(header, name);
  const samples: TrimmedSample[] = [];
  for (const entry of sampleEntries) {
    samples.push(trim(parseLogPart(sampleSchema, await read(entry), where(entry))));
  }
  return importSamples(header, samples.toSorted(inLogOrder), name, threshold);
}

function checkInflatedSize(what: string, bytes: number, limit: number): void {
  if (bytes <= limit) return;
  throw new UserError(
    `${what} expands to ${formatBytes(bytes)}, and may have at most ${formatBytes(limit)}. ${RESULT_FILE.ifTooLarge}`,
  );
}

/** Entries are in the order in which the samples finished. A JSON log sorts them by epoch and id. */
function inLogOrder(a: TrimmedSample, b: TrimmedSample): number {
  const key = ({ item: { id } }: TrimmedSample): string => (/^\d+$/.test(id) ? id.padStart(20, "0") : id);
  return a.epoch - b.epoch || compareText(key(a), key(b));
}
