import type { Case, Leak } from "@evalfarm/protocol";
import { type Json, asText, groupBy } from "@evalfarm/util";
import { fold } from "./fold.ts";
import { NeedleSet } from "./needle-set.ts";

/** In folded characters. */
const FRAGMENT = 64;
const FRAGMENTS_PER_TEXT = 100;
/** Up to five words. */
const LABEL = /^(?=.{1,64}$)\S+(?: \S+){0,4}$/;
/** The share of the cases that must have their answer in common with another, for answers to count as labels. */
const SHARED_LABELS = 0.6;

interface Needle {
  owners: Leak[];
  /** The folded input of the first owner. Duplicates of a case share its text without making it a label. */
  input: string;
  whole: boolean;
  /** Shared by different cases: a label or boilerplate, which anyone may write. */
  common: boolean;
  inTuning: boolean;
}

interface Passage {
  owner: Leak;
  input: string;
  folded: string;
}

export function stringsIn(value: Json | undefined): string[] {
  if (typeof value === "string") return [value];
  if (typeof value === "number") return [String(value)];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

/** Whether the answers come from a fixed list. A rare label is then no secret, though only one case has it. */
function hasLabels(cases: readonly Case[]): boolean {
  const answers = cases.flatMap(({ expected }) => (expected === undefined ? [] : asText(expected)));
  const shared = [...groupBy(answers, (answer) => answer).values()].filter((alike) => alike.length > 1);
  return shared.length > 1 && shared.flat().length >= answers.length * SHARED_LABELS;
}

function* passagesOf(cases: readonly Case[], minChars: number): Generator<Passage> {
  const isLabelled = hasLabels(cases);
  for (const item of cases) {
    const foldedInput = fold(asText(item.input));
    // One instruction with other files is another case.
    const input = foldedInput + (item.files ?? "");
    for (const role of ["input", "expected"] as const) {
      for (const text of stringsIn(item[role])) {
        if (role === "expected" && (isLabelled || item.check === "label") && LABEL.test(text)) continue;
        const folded = text === item.input ? foldedInput : fold(text);
        // Mostly punctuation, such as a short list, folds to something that any file may hold.
        if (text.trim().length < minChars || folded.length < (minChars * 2) / 3) continue;
        yield { owner: { case_id: item.id, split: item.split ?? "tuning", role }, input, folded };
      }
    }
  }
}

function* fragmentsOf(folded: string): Generator<string> {
  const stride = Math.max(FRAGMENT / 2, Math.ceil(folded.length / FRAGMENTS_PER_TEXT));
  for (let at = 0; at + FRAGMENT <= folded.length; at += stride) yield folded.slice(at, at + FRAGMENT);
}

/** The inputs and expected answers of a case set, ready to be searched for. */
export class CaseText {
  readonly #needles = new Map<string, Needle>();
  readonly #set: NeedleSet;
  readonly #ids: Map<string, Leak>;
  readonly #idSet: NeedleSet;

  constructor(cases: readonly Case[], minChars: number) {
    const passages = [...passagesOf(cases, minChars)];
    for (const passage of passages) {
      this.#add(passage.folded, passage, true);
      for (const fragment of fragmentsOf(passage.folded)) this.#add(fragment, passage, false);
    }
    this.#set = new NeedleSet(this.#needles.keys());
    for (const passage of passages) {
      for (const needle of this.#needlesIn(passage.folded)) {
        needle.inTuning ||= passage.owner.split === "tuning";
        needle.common ||= !needle.whole && needle.input !== passage.input;
      }
    }

    const named = cases.filter((item) => item.id.length >= minChars);
    this.#ids = new Map(named.map(({ id, split = "tuning" }) => [id, { case_id: id, split, role: "id" }]));
    this.#idSet = new NeedleSet(this.#ids.keys());
  }

  /** Held-out and sealed cases with a whole input or answer in the text. */
  unseenIn(text: string): Leak[] {
    return this.unseenInFolded(fold(text));
  }

  unseenInFolded(folded: string): Leak[] {
    return this.#needlesIn(folded)
      .filter((needle) => needle.whole)
      .flatMap(hitsOf)
      .filter(isUnseen);
  }

  /** Also true for a long fragment or an id of one. */
  mentionsUnseen(text: string): boolean {
    // Lists no owners: where all cases share one input, each would then list all the others.
    const isSecret = ({ common, inTuning }: Needle): boolean => !common && !inTuning;
    return this.#needlesIn(fold(text)).some(isSecret) || this.#idsIn(text).some(isUnseen);
  }

  /** Cases of any split whose text, a long fragment of it, or id is in `after` and was not in `before`. */
  addedBetween(before: string, after: string): Leak[] {
    const old = new Set(this.#needlesIn(fold(before)));
    const oldIds = this.#idsIn(before);
    const hits = [
      ...this.#needlesIn(fold(after)).flatMap((needle) => (old.has(needle) ? [] : hitsOf(needle))),
      ...this.#idsIn(after).filter((hit) => !oldIds.includes(hit)),
    ];
    return [...new Map(hits.map((hit) => [`${hit.role} ${hit.case_id}`, hit])).values()];
  }

  /** How many held-out and sealed cases have text that a search can find, or that is no secret. */
  get searchableUnseenCases(): number {
    const owners = [...this.#needles.values()].flatMap((needle) =>
      needle.whole && !needle.common ? needle.owners : [],
    );
    return new Set(owners.filter(isUnseen).map((owner) => owner.case_id)).size;
  }

  #add(key: string, { owner, input }: Passage, whole: boolean): void {
    const needle = this.#needles.get(key) ?? { owners: [], input, whole, common: false, inTuning: false };
    needle.whole ||= whole;
    needle.common ||= needle.input !== input;
    if (!needle.common) needle.owners.push(owner);
    this.#needles.set(key, needle);
  }

  #needlesIn(folded: string): Needle[] {
    return [...this.#set.foundIn(folded)].flatMap((key) => this.#needles.get(key) ?? []);
  }

  #idsIn(text: string): Leak[] {
    const found = [...this.#idSet.foundIn(text)];
    // `ticket-00001` inside `ticket-000012` is not a use of the shorter id.
    const standsAlone = (id: string): boolean =>
      text
        .split(id)
        .slice(1)
        .some((rest) => !/^[\p{L}\p{N}_]/u.test(rest));
    return found.filter(standsAlone).flatMap((id) => this.#ids.get(id) ?? []);
  }
}

function hitsOf(needle: Needle): Leak[] {
  if (needle.common) return [];
  return needle.inTuning ? needle.owners.filter((owner) => !isUnseen(owner)) : needle.owners;
}

export function isUnseen(hit: Leak): boolean {
  return hit.split !== "tuning";
}
