/** `match` and `split` would build a list of them all. The pattern must be global, and never match nothing. */
export function countMatches(text: string, pattern: RegExp): number {
  let count = 0;
  while (pattern.test(text)) count += 1;
  return count;
}
