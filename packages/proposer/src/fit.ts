import { truncate } from "@evalfarm/util";

export function cut(text: string, maxChars: number): string {
  return truncate(text, Math.floor(maxChars), "… [cut]");
}

export function linesThatFit(lines: Iterable<string>, maxChars: number): string[] {
  const kept: string[] = [];
  for (const line of lines) {
    maxChars -= line.length + 1;
    if (maxChars < 0) break;
    kept.push(line);
  }
  return kept;
}
