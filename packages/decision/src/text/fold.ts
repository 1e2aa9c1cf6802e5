import { memoize } from "@evalfarm/util";

// Any number of backslashes, so that text escaped twice folds like text escaped once.
const NUMERIC_ESCAPE =
  /(?<!\\)\\+(?:u\{(\p{AHex}{1,6})\}|U(\p{AHex}{8})|u(\p{AHex}{4})|x(\p{AHex}{2}))|&#x(\p{AHex}{1,6});|&#(\d{1,7});/gu;
const NAMED_ESCAPE = /(?<!\\)\\+[nrt]|&(?:amp|lt|gt|quot|apos|nbsp);/g;

function unescapeNumeric(escape: string, ...groups: (string | undefined)[]): string {
  const hex = groups.slice(0, 5).find((digits) => digits !== undefined);
  const code = hex === undefined ? Number(groups[5]) : Number.parseInt(hex, 16);
  return code <= 0x10ffff ? String.fromCodePoint(code) : escape;
}

function foldCharacters(text: string): string {
  return text
    .normalize("NFKD")
    .toUpperCase()
    .replace(/[^\p{L}\p{N}\p{Mc}]+/gu, "");
}

/** From this length on, a lookup table per character is several times faster than normalising the whole text. */
const LONG_TEXT = 1000;
const [UNKNOWN, DROPPED, SEVERAL] = [0, 1, 2];
/** Caches what each UTF-16 code unit folds to. Surrogate pairs always take the `SEVERAL` path. */
const FOLDED_UNITS = new Uint16Array(2 ** 16).fill(SEVERAL, 0xd800, 0xdc00);
const foldCharacter = memoize(foldCharacters);

function foldedUnit(unit: number): number {
  const folded = foldCharacters(String.fromCharCode(unit));
  return folded.length === 1 ? folded.charCodeAt(0) : folded === "" ? DROPPED : SEVERAL;
}

function foldByTable(text: string): string {
  let units = new Uint16Array(text.length);
  let length = 0;
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at);
    let folded = FOLDED_UNITS[unit] ?? UNKNOWN;
    if (folded === UNKNOWN) folded = FOLDED_UNITS[unit] = foldedUnit(unit);
    if (folded > SEVERAL) units[length++] = folded;
    if (folded !== SEVERAL) continue;
    const character = String.fromCodePoint(text.codePointAt(at) ?? unit);
    const several = foldCharacter(character);
    at += character.length - 1;
    if (length + several.length + text.length - at > units.length) {
      const larger = new Uint16Array(2 * units.length);
      larger.set(units);
      units = larger;
    }
    for (let index = 0; index < several.length; index++) units[length++] = several.charCodeAt(index);
  }
  return Buffer.from(units.buffer, 0, 2 * length).toString("utf16le");
}

const PLAIN_BYTES = Buffer.alloc(LONG_TEXT);

/** Null unless the text is ASCII, without the `&` or `\` that starts an escape. */
function foldPlain(text: string): string | null {
  const bytes = PLAIN_BYTES;
  let length = 0;
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at);
    if (unit > 0x7f || unit === 0x26 || unit === 0x5c) return null;
    const folded = FOLDED_UNITS[unit] || (FOLDED_UNITS[unit] = foldedUnit(unit));
    if (folded !== DROPPED) bytes[length++] = folded;
  }
  return bytes.toString("latin1", 0, length);
}

/**
 * Normalises text for matching: decodes escapes, keeps only letters and digits, and folds case and Unicode form. A copy
 * that was reformatted then still matches.
 */
export function fold(text: string): string {
  const plain = text.length < LONG_TEXT ? foldPlain(text) : null;
  if (plain !== null) return plain;
  const unescaped = text.replace(NUMERIC_ESCAPE, unescapeNumeric).replace(NAMED_ESCAPE, "");
  return unescaped.length < LONG_TEXT ? foldCharacters(unescaped) : foldByTable(unescaped);
}
