import type { Case } from "@evalfarm/protocol";
import { asText, groupBy } from "@evalfarm/util";
import { stringsIn } from "./case-text.ts";
import { fold } from "./fold.ts";
import { NeedleSet } from "./needle-set.ts";

/** In folded characters. A shorter row turns up by chance. */
const MIN_ROW_CHARS = 6;
/** An order number or a file name, which the app's own data may rightly list. */
const LOOKUP_KEY = /^[\w./:@#-]+$/;
/** A prompt may have a few examples. A copy has most of the cases, or both this many and this share of them. */
const COPY_CASES = { min: 3, enough: 50, share: 0.1 };

export interface CasesInText {
  /** Cases whose input is in the text. */
  asked: Case[];
  /** Cases whose input and answer are both in it. */
  answered: Case[];
}

interface Probe {
  item: Case;
  /** The folded parts of its input that no other case has. */
  parts: string[];
  answer: string;
}

/** A case with no expected answer is graded by another column, such as its rubric. */
function answerOf({ expected, fields }: Case): string {
  const texts = stringsIn(expected ?? fields).map(fold);
  return texts.sort((a, b) => b.length - a.length)[0] ?? fold(asText(expected ?? ""));
}

/** Tells a copy of the cases, in any layout, from a corpus (answers alone) or a list of questions. */
export class CopyFinder {
  readonly #byPart = new Map<string, Probe>();
  /** A short input is looked for only with its answer right after it. */
  readonly #byRow = new Map<string, Case>();
  readonly #inputs: NeedleSet;
  readonly #answers: NeedleSet;
  /** One case for each input that can be searched for. */
  readonly #searchable: Case[] = [];

  constructor(cases: readonly Case[], minChars: number) {
    const distinct = [
      ...new Map(cases.map((item) => [fold(asText(item.input)) + (item.files ?? ""), item])).values(),
    ];
    const isLong = (text: string): boolean => text.trim().length >= minChars && !LOOKUP_KEY.test(text);
    const probes = distinct.map((item) => ({
      item,
      parts: [...new Set(stringsIn(item.input).filter(isLong).map(fold))],
      answer: answerOf(item),
    }));
    const uses = groupBy(
      probes.flatMap(({ parts }) => parts),
      (part) => part,
    );
    for (const probe of probes) {
      probe.parts = probe.parts.filter(
        (part) => part.length >= Math.min(minChars, MIN_ROW_CHARS) && uses.get(part)?.length === 1,
      );
      for (const part of probe.parts) this.#byPart.set(part, probe);
      const input = fold(asText(probe.item.input));
      const rows = [input + probe.answer, `${input}EXPECTED${probe.answer}`].filter(
        (row) => probe.parts.length === 0 && input && probe.answer && row.length >= MIN_ROW_CHARS,
      );
      for (const row of rows) this.#byRow.set(row, probe.item);
      if (probe.parts.length + rows.length > 0) this.#searchable.push(probe.item);
    }
    this.#inputs = new NeedleSet(new Set([...this.#byPart.keys(), ...this.#byRow.keys()]));
    this.#answers = new NeedleSet(new Set(probes.map(({ answer }) => answer).filter(Boolean)));
  }

  /** @param isProse a document may well put a fact right after the name that a case asks about. */
  casesIn(folded: string, isProse: boolean): CasesInText {
    const counts = this.#inputs.countsIn(folded);
    const found = [...counts.keys()];
    const rows = isProse ? [] : found.flatMap((row) => this.#byRow.get(row) ?? []);
    const probes = [...new Set(found.flatMap((part) => this.#byPart.get(part) ?? []))].filter(({ parts }) =>
      parts.every((part) => counts.has(part)),
    );
    const answers = probes.length > 0 ? this.#answers.countsIn(folded) : new Map<string, number>();
    // A label that occurs only as a word of the inputs gives nothing away.
    for (const part of probes.flatMap(({ parts }) => parts)) {
      for (const [answer, count] of this.#answers.countsIn(part)) {
        answers.set(answer, (answers.get(answer) ?? 0) - count * (counts.get(part) ?? 0));
      }
    }
    const answered = probes.filter(({ answer }) => (answers.get(answer) ?? 0) > 0);
    return {
      asked: probes.map(({ item }) => item),
      answered: [...rows, ...answered.map(({ item }) => item)],
    };
  }

  /** Whether so many answered cases make a copy: of the whole set, or of its held-out or sealed part. */
  isCopy(answered: ReadonlySet<Case>): boolean {
    if (answered.size < COPY_CASES.min) return false;
    if (answered.size >= Math.max(COPY_CASES.enough, this.#searchable.length * COPY_CASES.share)) return true;
    return [undefined, "held_out", "sealed"].some((split) => {
      const part = this.#searchable.filter((item) => split === undefined || item.split === split);
      const count = part.filter((item) => answered.has(item)).length;
      return count >= COPY_CASES.min && count > part.length / 2;
    });
  }
}
