/** Counts without building a list, as `match` would. The pattern must be global, and never match an empty string. */
export function countMatches(text: string, pattern: RegExp): number {
  let count = 0;
  while (pattern.test(text)) count += 1;
  return count;
}
