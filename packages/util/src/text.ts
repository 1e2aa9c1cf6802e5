/** Compares by UTF-16 code unit, so that no locale can change a result. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
/** Truncates without splitting a surrogate pair, since half of one cannot be encoded as UTF-8. */
export function truncate(text: string, maxLength: number, mark = "…"): string {
  return text.length > maxLength
    ? `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, "")}${mark}`
    : text;
}

/** Quotes a word for a POSIX shell, unless it is safe as it is. */
export function shellQuote(word: string): string {
  return /^[\w./@+=,:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** The length at which to cut texts so that together they fit `total`. Short ones stay whole, and the rest share what is left. */
export function fairShare(lengths: readonly number[], total: number): number {
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = total / (lengths.length - index);
    if (length > share) return Math.floor(share);
    total -= length;
  }
  return Infinity;
}
