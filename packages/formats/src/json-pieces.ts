import { isUtf8 } from "node:buffer";
import { KIB, LIMITS, PARSED_BYTES, isRecord, repeatable } from "@evalfarm/util";

const PIECE_BYTES = 64 * KIB;
/** Far more than any real file needs. The reader of whole texts judges a deeper one. */
const MAX_DEPTH = 10 * LIMITS.nesting;

/**
 * The offsets of the opening bracket of the list under a top-level key, of a comma between its entries every so often,
 * and of its closing bracket. Null if there is no such list, or the text may be over a limit of parsing.
 */
function cutsOf(json: Buffer, key: string): number[] | null {
  // Local, since the bundle would make them variables, which the loop must load.
  const QUOTE = 0x22;
  const COMMA = 0x2c;
  const BACKSLASH = 0x5c;
  const OPEN_LIST = 0x5b;
  const CLOSE_LIST = 0x5d;
  const OPEN_OBJECT = 0x7b;
  const CLOSE_OBJECT = 0x7d;
  const name = Buffer.from(JSON.stringify(key));
  const cuts: number[] = [];
  const outerCommas = new Int32Array(MAX_DEPTH);
  let [depth, commas, parsedBytes, lastString, nextCut] = [0, 0, 0, 0, Infinity];
  for (let at = 0; at < json.length; at++) {
    let byte = json[at];
    if (byte === QUOTE) {
      lastString = at;
      while (++at < json.length && (byte = json[at]) !== QUOTE) if (byte === BACKSLASH) at++;
    } else if (byte === COMMA) {
      parsedBytes += PARSED_BYTES.value;
      if (++commas >= LIMITS.entries) return null;
      if (depth !== 2 || at < nextCut) continue;
      cuts.push(at);
      nextCut = at + PIECE_BYTES;
    } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
      parsedBytes += PARSED_BYTES.container;
      outerCommas[depth++] = commas;
      commas = 0;
      if (depth === MAX_DEPTH || parsedBytes > LIMITS.parsedBytes) return null;
      // An escape could spell the same key again, and the last would win.
      if (depth === 2 && json.subarray(lastString, at).includes(BACKSLASH)) return null;
      if (depth !== 2 || !name.equals(json.subarray(lastString, lastString + name.length))) continue;
      if (cuts.length > 0 || byte !== OPEN_LIST) return null;
      cuts.push(at);
      nextCut = at + PIECE_BYTES;
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
      if (--depth < 0) return null;
      commas = outerCommas[depth] ?? 0;
      if (depth !== 1 || nextCut === Infinity) continue;
      cuts.push(at);
      nextCut = Infinity;
    }
  }
  return cuts.length > 1 && depth === 0 && parsedBytes <= LIMITS.parsedBytes ? cuts : null;
}

/**
 * A large JSON object, with the list under `key` left empty, and that list's entries, which are parsed a few at a time.
 * What the reader does not keep of them then never reaches the old generation, and the text is never in memory whole.
 * Null if the content is small, or is not of that form.
 * @throws SyntaxError without a useful position, also from the entries.
 */
export function jsonInPieces(
  content: Uint8Array,
  key: string,
  parse: (text: string) => unknown,
): { outline: Record<string, unknown>; entries: Iterable<unknown> } | null {
  const json = Buffer.from(content.buffer, content.byteOffset, content.length);
  const cuts = json.length > PIECE_BYTES && isUtf8(json) ? cutsOf(json, key) : null;
  if (!cuts) return null;
  const outline = parse(json.toString("utf8", 0, (cuts[0] ?? 0) + 1) + json.toString("utf8", cuts.at(-1)));
  if (!isRecord(outline) || JSON.stringify(outline[key]) !== "[]") return null;
  const entries = repeatable(function* () {
    for (let piece = 1; piece < cuts.length; piece++) {
      const list = parse(`[${json.toString("utf8", (cuts[piece - 1] ?? 0) + 1, cuts[piece])}]`) as unknown[];
      if (list.length === 0 && cuts.length > 2) throw new SyntaxError("A list has a comma too many");
      yield* list;
    }
  });
  return { outline, entries };
}
