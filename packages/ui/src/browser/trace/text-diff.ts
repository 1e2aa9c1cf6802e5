import { diffArrays, diffLines } from "diff";

/** Bounds the time of a diff. With more edits than this, two texts have too little in common for one to help. */
const MAX_EDITS = 1000;
/** How much of an unchanged stretch is shown on each side of a change. */
const CONTEXT_CHARS = 200;
/** The library's own words are Latin only. Chinese and Japanese have no spaces, so each character is one. */
const TOKEN =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])[\p{L}\p{M}\p{N}]){1,100}|./gsu;

export interface DiffPart {
  kind: "same" | "added" | "removed" | "skipped";
  text: string;
}

function shortened(text: string, isFirst: boolean, isLast: boolean): DiffPart[] {
  if (text.length <= 3 * CONTEXT_CHARS) return [{ kind: "same", text }];
  const [start, end] = [isFirst ? 0 : CONTEXT_CHARS, text.length - (isLast ? 0 : CONTEXT_CHARS)];
  return [
    { kind: "same", text: text.slice(0, start) },
    { kind: "skipped", text: text.slice(start, end) },
    { kind: "same", text: text.slice(end) },
  ];
}

/** Joins changes that only spaces separate, so that a reworded phrase reads as one. */
function inPhrases(parts: readonly DiffPart[]): DiffPart[] {
  const joined: DiffPart[] = [];
  let phrase = { removed: "", added: "" };
  const flush = (): void => {
    joined.push({ kind: "removed", text: phrase.removed }, { kind: "added", text: phrase.added });
    phrase = { removed: "", added: "" };
  };
  for (const [index, { kind, text }] of parts.entries()) {
    if (kind === "added" || kind === "removed") {
      phrase[kind] += text;
    } else if (text === " " && phrase.removed && phrase.added && index < parts.length - 1) {
      phrase = { removed: `${phrase.removed} `, added: `${phrase.added} ` };
    } else {
      flush();
      joined.push({ kind, text });
    }
  }
  flush();
  return joined.filter(({ text }) => text !== "");
}

/** The changes by word, or else by line. Null if there are too many of both. */
export function textDiff(before: string, after: string): DiffPart[] | null {
  const tokensOf = (text: string): string[] => text.match(TOKEN) ?? [];
  const options = { maxEditLength: MAX_EDITS };
  const changes = diffArrays(tokensOf(before), tokensOf(after), options) ?? diffLines(before, after, options);
  if (!changes) return null;
  const parts = changes.flatMap(({ added, removed, value }, index): DiffPart[] => {
    const text = typeof value === "string" ? value : value.join("");
    if (added || removed) return [{ kind: added ? "added" : "removed", text }];
    return shortened(text, index === 0, index === changes.length - 1);
  });
  return inPhrases(parts);
}
