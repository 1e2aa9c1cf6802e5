import { type Excess, LIMITS, PARSED_BYTES, type ParseLimits } from "@evalfarm/util";

/** Checks CSV or TSV text, in pieces of whole records, against the parse limits, like `excessInJson`. `filledRows` stops counting at an excess. */
export function scanTable(
  pieces: Iterable<string>,
  delimiter: string,
  hasQuoting: boolean,
  { entries, parsedBytes }: ParseLimits = LIMITS,
): { excess: Excess | null; filledRows: number } {
  let delimiters = 0;
  let bytes = 0;
  let filledRows = 0;
  let isFilled = false;
  for (const text of pieces) {
    for (let index = 0; index < text.length && bytes <= parsedBytes; index += 1) {
      const character = text.charAt(index);
      if (character === '"' && hasQuoting) {
        // A doubled quote closes the cell and opens it again.
        const closing = text.indexOf('"', index + 1);
        if (closing < 0) break;
        isFilled ||= text.slice(index + 1, closing).trim() !== "";
        index = closing;
      } else if (character === delimiter) {
        delimiters += 1;
        if (delimiters >= entries) return { excess: "wide", filledRows };
      } else if (character === "\r" || (character === "\n" && text[index - 1] !== "\r")) {
        // A spreadsheet may export a million blank rows, whose cells are not kept.
        bytes += PARSED_BYTES.container + (isFilled ? PARSED_BYTES.value * delimiters : 0);
        filledRows += Number(isFilled);
        isFilled = false;
        delimiters = 0;
      } else {
        isFilled ||= character.trim() !== "";
      }
    }
  }
  return { excess: bytes > parsedBytes ? "large" : null, filledRows };
}
