import type { Case } from "@evalfarm/protocol";
import { asText, groupBy } from "@evalfarm/util";
import { fold } from "../text/fold.ts";
import { SubstringMatcher } from "../text/substring-matcher.ts";
import { stringsIn } from "./leak-detector.ts";

/** Minimum length of a folded input-plus-answer string. Shorter ones occur by chance. */
const MIN_ROW_CHARS = 6;
/** Matches an order number or a file name, which the app's own data may legitimately contain. */
const LOOKUP_KEY = /^[\w./:@#-]+$/;
/** A prompt may contain a few examples. A file is a copy if it has most cases, or `enough` of them and also this `share`. */
const COPY_THRESHOLD = { min: 3, enough: 50, share: 0.1 };

interface CasesInText {
  /** Cases whose input is in the text. */
  asked: Case[];
  /** Cases whose input and answer are both in it. */
  answered: Case[];
}

interface SearchableCase {
  item: Case;
  /** The folded strings of the case's input that no other case has. */
  parts: string[];
  answer: string;
}

/** The longest string of the expected answer. A case without one uses its other columns, such as a rubric. */
function answerOf({ expected, fields }: Case): string {
  const texts = stringsIn(expected ?? fields).map(fold);
  return texts.sort((a, b) => b.length - a.length)[0] ?? fold(asText(expected ?? ""));
}

/** Detects a copy of the case set, in any layout. Answers alone (a corpus) or inputs alone are not a copy. */
export class CopyDetector {
  readonly #byPart = new Map<string, SearchableCase>();
  /** Cases whose input is too short to search for alone, keyed by the input followed by its answer. */
  readonly #byRow = new Map<string, Case>();
  readonly #inputs: SubstringMatcher;
  readonly #answers: SubstringMatcher;
  /** One case for each input that can be searched for. */
  readonly #searchable: Case[] = [];

  constructor(cases: readonly Case[], minChars: number) {
    const distinct = [
      ...new Map(cases.map((item) => [fold(asText(item.input)) + (item.files ?? ""), item])).values(),
    ];
    const isLong = (text: string): boolean => text.trim().length >= minChars && !LOOKUP_KEY.test(text);
    const entries = distinct.map((item) => ({
      item,
      parts: [...new Set(stringsIn(item.input).filter(isLong).map(fold))],
      answer: answerOf(item),
    }));
    const uses = groupBy(
      entries.flatMap(({ parts }) => parts),
      (part) => part,
    );
    for (const entry of entries) {
      entry.parts = entry.parts.filter(
        (part) => part.length >= Math.min(minChars, MIN_ROW_CHARS) && uses.get(part)?.length === 1,
      );
      for (const part of entry.parts) this.#byPart.set(part, entry);
      const input = fold(asText(entry.item.input));
      const rows = [input + entry.answer, `${input}EXPECTED${entry.answer}`].filter(
        (row) => entry.parts.length === 0 && input && entry.answer && row.length >= MIN_ROW_CHARS,
      );
      for (const row of rows) this.#byRow.set(row, entry.item);
      if (entry.parts.length + rows.length > 0) this.#searchable.push(entry.item);
    }
    this.#inputs = new SubstringMatcher(new Set([...this.#byPart.keys(), ...this.#byRow.keys()]));
    this.#answers = new SubstringMatcher(new Set(entries.map(({ answer }) => answer).filter(Boolean)));
  }

  /** @param isProse skips short inputs, since a document may state a fact right after the name that a case asks about. */
  casesIn(folded: string, isProse: boolean): CasesInText {
    const counts = this.#inputs.countsIn(folded);
    const found = [...counts.keys()];
    const rows = isProse ? [] : found.flatMap((row) => this.#byRow.get(row) ?? []);
    const entries = [...new Set(found.flatMap((part) => this.#byPart.get(part) ?? []))].filter(({ parts }) =>
      parts.every((part) => counts.has(part)),
    );
    const answers = entries.length > 0 ? this.#answers.countsIn(folded) : new Map<string, number>();
    // Discount an answer's occurrences inside the inputs themselves, since those leak nothing.
    for (const part of entries.flatMap(({ parts }) => parts)) {
      for (const [answer, count] of this.#answers.countsIn(part)) {
        answers.set(answer, (answers.get(answer) ?? 0) - count * (counts.get(part) ?? 0));
      }
    }
    const answered = entries.filter(({ answer }) => (answers.get(answer) ?? 0) > 0);
    return {
      asked: entries.map(({ item }) => item),
      answered: [...rows, ...answered.map(({ item }) => item)],
    };
  }

  /** Whether the cases found with their answers amount to a copy of the whole set, or of its held-out or sealed split. */
  isCopy(answered: ReadonlySet<Case>): boolean {
    if (answered.size < COPY_THRESHOLD.min) return false;
    if (answered.size >= Math.max(COPY_THRESHOLD.enough, this.#searchable.length * COPY_THRESHOLD.share)) {
      return true;
    }
    return [undefined, "held_out", "sealed"].some((split) => {
      const part = this.#searchable.filter((item) => split === undefined || item.split === split);
      const count = part.filter((item) => answered.has(item)).length;
      return count >= COPY_THRESHOLD.min && count > part.length / 2;
    });
  }
}
