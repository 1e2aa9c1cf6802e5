import { type Case, type Leak, listIn } from "@evalfarm/protocol";
import { type Json, asText, groupBy } from "@evalfarm/util";
import { fold } from "../text/fold.ts";
import { SubstringMatcher } from "../text/substring-matcher.ts";

/** Long texts are also searched for in fragments of this many folded characters, to catch partial copies. */
const FRAGMENT_LENGTH = 64;
const FRAGMENTS_PER_TEXT = 100;
/** A label has at most five words. */
const LABEL = /^(?=.{1,64}$)\S+(?: \S+){0,4}$/;
/** Answers count as labels if at least this fraction of the cases share their answer with another case. */
const SHARED_LABELS = 0.6;

interface Pattern {
  owners: Leak[];
  /** The normalised input of the first case with this text. Only a case with a different input makes it `common`. */
  input: string;
  whole: boolean;
  /** Whether different cases share the text. It is then a label or boilerplate, and not a leak. */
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

/** Whether the answers come from a fixed set of labels. If so, even a label that only one case has is not a leak. */
function hasLabels(cases: readonly Case[]): boolean {
  const answers = cases.flatMap(({ expected }) => (expected === undefined ? [] : asText(expected)));
  const shared = [...groupBy(answers, (answer) => answer).values()].filter((same) => same.length > 1);
  return shared.length > 1 && shared.flat().length >= answers.length * SHARED_LABELS;
}

/** What a case puts to the app. For a conversation, that includes all of the user's side. */
function askedBy(item: Case): Json {
  if (item.script === undefined) return item.input;
  const { persona = null, goal = null } = item.fields;
  return [item.input, persona, goal === item.input ? null : goal, listIn(item, "turns", /\n/)];
}

function* passagesOf(cases: readonly Case[], minChars: number): Generator<Passage> {
  const isLabelled = hasLabels(cases);
  for (const item of cases) {
    const foldedInput = fold(asText(item.input));
    // Cases with the same input and different files are different cases.
    const input = foldedInput + (item.files ?? "");
    for (const role of ["input", "expected"] as const) {
      for (const text of stringsIn(role === "input" ? askedBy(item) : item.expected)) {
        if (role === "expected" && (isLabelled || item.check === "label") && LABEL.test(text)) continue;
        const folded = text === item.input ? foldedInput : fold(text);
        // Text that is mostly punctuation folds to a string so short that any file may contain it.
        if (text.trim().length < minChars || folded.length < (minChars * 2) / 3) continue;
        yield { owner: { case_id: item.id, split: item.split ?? "tuning", role }, input, folded };
      }
    }
  }
}

function* fragmentsOf(folded: string): Generator<string> {
  const stride = Math.max(FRAGMENT_LENGTH / 2, Math.ceil(folded.length / FRAGMENTS_PER_TEXT));
  for (let at = 0; at + FRAGMENT_LENGTH <= folded.length; at += stride) {
    yield folded.slice(at, at + FRAGMENT_LENGTH);
  }
}

/** Finds case inputs, expected answers and ids in other text (contamination). "Unseen" means held-out or sealed. */
export class LeakDetector {
  readonly #patterns = new Map<string, Pattern>();
  readonly #matcher: SubstringMatcher;
  readonly #ids: Map<string, Leak>;
  readonly #idMatcher: SubstringMatcher;

  constructor(cases: readonly Case[], minChars: number) {
    const passages = [...passagesOf(cases, minChars)];
    for (const passage of passages) {
      this.#add(passage.folded, passage, true);
      for (const fragment of fragmentsOf(passage.folded)) this.#add(fragment, passage, false);
    }
    this.#matcher = new SubstringMatcher(this.#patterns.keys());
    for (const passage of passages) {
      for (const pattern of this.#patternsIn(passage.folded)) {
        pattern.inTuning ||= passage.owner.split === "tuning";
        pattern.common ||= !pattern.whole && pattern.input !== passage.input;
      }
    }

    const named = cases.filter((item) => item.id.length >= minChars);
    this.#ids = new Map(named.map(({ id, split = "tuning" }) => [id, { case_id: id, split, role: "id" }]));
    this.#idMatcher = new SubstringMatcher(this.#ids.keys());
  }

  /** The unseen cases whose whole input or answer occurs in the text. */
  unseenIn(text: string): Leak[] {
    return this.unseenInFolded(fold(text));
  }

  unseenInFolded(folded: string): Leak[] {
    return this.#patternsIn(folded)
      .filter((pattern) => pattern.whole)
      .flatMap(leaksOf)
      .filter(isUnseen);
  }

  /** Whether the text contains an unseen case's input or answer, a long fragment of either, or its id. */
  mentionsUnseen(text: string): boolean {
    // Avoids listing the owners, which is quadratic when all cases share one input.
    const isLeak = ({ common, inTuning }: Pattern): boolean => !common && !inTuning;
    return this.#patternsIn(fold(text)).some(isLeak) || this.#idsIn(text).some(isUnseen);
  }

  /** Cases of any split whose text, a long fragment of it, or id is in `after` and was not in `before`. */
  addedBetween(before: string, after: string): Leak[] {
    const old = new Set(this.#patternsIn(fold(before)));
    const oldIds = this.#idsIn(before);
    const hits = [
      ...this.#patternsIn(fold(after)).flatMap((pattern) => (old.has(pattern) ? [] : leaksOf(pattern))),
      ...this.#idsIn(after).filter((hit) => !oldIds.includes(hit)),
    ];
    return [...new Map(hits.map((hit) => [`${hit.role} ${hit.case_id}`, hit])).values()];
  }

  /** The number of unseen cases with text that is long and unique enough to search for. */
  get searchableUnseenCases(): number {
    const owners = [...this.#patterns.values()].flatMap((pattern) =>
      pattern.whole && !pattern.common ? pattern.owners : [],
    );
    return new Set(owners.filter(isUnseen).map((owner) => owner.case_id)).size;
  }

  #add(key: string, { owner, input }: Passage, whole: boolean): void {
    const pattern = this.#patterns.get(key) ?? { owners: [], input, whole, common: false, inTuning: false };
    pattern.whole ||= whole;
    pattern.common ||= pattern.input !== input;
    if (!pattern.common) pattern.owners.push(owner);
    this.#patterns.set(key, pattern);
  }

  #patternsIn(folded: string): Pattern[] {
    return [...this.#matcher.foundIn(folded)].flatMap((key) => this.#patterns.get(key) ?? []);
  }

  #idsIn(text: string): Leak[] {
    const found = [...this.#idMatcher.foundIn(text)];
    // `ticket-00001` inside `ticket-000012` is not a use of the shorter id.
    const standsAlone = (id: string): boolean =>
      text
        .split(id)
        .slice(1)
        .some((rest) => !/^[\p{L}\p{N}_]/u.test(rest));
    return found.filter(standsAlone).flatMap((id) => this.#ids.get(id) ?? []);
  }
}

function leaksOf(pattern: Pattern): Leak[] {
  if (pattern.common) return [];
  return pattern.inTuning ? pattern.owners.filter((owner) => !isUnseen(owner)) : pattern.owners;
}

export function isUnseen(hit: Leak): boolean {
  return hit.split !== "tuning";
}
