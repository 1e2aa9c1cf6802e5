import { type Case, type Leak, listIn } from "@evalfarm/protocol";
import { type Json, asText, findIn, sum } from "@evalfarm/util";
import { groupScan, scanCases } from "../cases/scan.ts";
import { fold } from "../text/fold.ts";
import { SubstringMatcher } from "../text/substring-matcher.ts";

/** Long texts are also searched for in fragments of this many folded characters, to catch partial copies. */
const FRAGMENT_LENGTH = 64;
const FRAGMENTS_PER_TEXT = 100;
/** A label has at most five words. */
const LABEL = /^(?=.{1,64}$)\S+(?: \S+){0,4}$/;
/** Answers count as labels if at least this fraction of the cases share their answer with another case. */
const SHARED_LABELS = 0.6;

/** The checks that read a column of their own name. */
const OWN_COLUMNS = ["rubric", "trajectory"];

export interface SearchedCase extends Case {
  /** The text of its own files, for a caller that can read them. */
  fileTexts?: string[];
}

interface ColumnReader {
  column?: string;
  check?: string;
}

interface Pattern {
  owners: Leak[];
  /** The normalised input of the first case with this text. Only a case with a different input makes it `common`. */
  input: string;
  whole: boolean;
  /** Whether different cases share the text. It is then a label or boilerplate, and not a leak. */
  common: boolean;
  inTuning: boolean;
  /** Whether only the cases' files have it. */
  ofFile: boolean;
}

interface Passage {
  owner: Leak;
  input: string;
  folded: string;
  /** A short file may be as ordinary as an import line, so only the long fragments of one are searched for. */
  ofFile: boolean;
}

export function stringsIn(value: Json | undefined): string[] {
  if (typeof value === "string") return [value];
  if (typeof value === "number") return [String(value)];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

/** Whether the answers come from a fixed set of labels. If so, even a label that only one case has is not a leak. */
function areLabels(cases: readonly Case[], answerOf: (item: Case) => Json | undefined): boolean {
  const textOf = (answer: Json | undefined): string | null => (answer === undefined ? null : asText(answer));
  const { sizes } = scanCases(
    cases,
    groupScan((item) => textOf(answerOf(item))),
  );
  const shared = sizes.filter((size) => size > 1);
  return shared.length > 1 && sum(shared, Number) >= sum(sizes, Number) * SHARED_LABELS;
}

/** What a case puts to the app. For a conversation, that includes all of the user's side. */
function askedBy(item: Case): string[] {
  const asked = stringsIn(item.input);
  if (item.script === undefined) return asked;
  const { persona = null, goal = null } = item.fields;
  return [
    ...asked,
    ...stringsIn([persona, goal === item.input ? null : goal]),
    ...listIn(item, "turns", /\n/),
  ];
}

/** The columns besides `expected` that tell graders what is right, each with the check that reads it. */
export function answerColumns(graders: readonly ColumnReader[]): Map<string, string | undefined> {
  return new Map<string, string | undefined>([
    ...OWN_COLUMNS.map((name) => [name, name] as const),
    ...graders.flatMap(({ column, check }) => (column === undefined ? [] : [[column, check] as const])),
  ]);
}

/** Builds a reader of the texts that give a case's answer away. */
function answerReader(cases: readonly Case[], graders: readonly ColumnReader[]): (item: Case) => string[] {
  const isLabelled = areLabels(cases, ({ expected }) => expected);
  const columns = [...answerColumns(graders)].map(([name, check = ""]) => ({
    name,
    check,
    // A short statement or a tool's name is as general as a label, and a prompt may well have it.
    hasLabels: [...OWN_COLUMNS, "label"].includes(check) || areLabels(cases, ({ fields }) => fields[name]),
  }));
  const without = (hasLabels: boolean, texts: string[]): string[] =>
    hasLabels ? texts.filter((text) => !LABEL.test(text)) : texts;
  return (item) => {
    let texts = without(isLabelled || item.check === "label", stringsIn(item.expected));
    for (const { name, check, hasLabels } of columns) {
      if (!Object.hasOwn(item.fields, name)) continue;
      const own = check === "rubric" ? listIn(item, name, /\n/) : stringsIn(item.fields[name]);
      texts = texts.concat(without(hasLabels, own));
    }
    return texts;
  };
}

/** Text that is mostly punctuation folds to a string so short that any file may contain it. */
function minFoldedLength(minChars: number): number {
  return Math.max(1, Math.ceil((minChars * 2) / 3));
}

/** Builds a reader of the texts of a case that are long enough to search for. */
function passageReader(
  cases: readonly Case[],
  minChars: number,
  graders: readonly ColumnReader[],
): (item: SearchedCase) => Passage[] {
  const answersOf = answerReader(cases, graders);
  return (item) => {
    const foldedInput = fold(asText(item.input));
    // Cases with the same input and different files are different cases.
    const input = foldedInput + (item.files ?? "");
    const passages: Passage[] = [];
    const add = (role: Leak["role"], texts: readonly string[], ofFile: boolean): void => {
      for (const text of texts) {
        const folded = text === item.input ? foldedInput : fold(text);
        if (text.trim().length < minChars || folded.length < minFoldedLength(minChars)) continue;
        passages.push({
          owner: { case_id: item.id, split: item.split ?? "tuning", role },
          input,
          folded,
          ofFile,
        });
      }
    };
    add("input", askedBy(item), false);
    add("expected", answersOf(item), false);
    if (item.fileTexts) add("input", item.fileTexts, true);
    return passages;
  };
}

function fragmentsOf(folded: string): string[] {
  const stride = Math.max(FRAGMENT_LENGTH / 2, Math.ceil(folded.length / FRAGMENTS_PER_TEXT));
  const fragments: string[] = [];
  for (let at = 0; at + FRAGMENT_LENGTH <= folded.length; at += stride) {
    fragments.push(folded.slice(at, at + FRAGMENT_LENGTH));
  }
  return fragments;
}

/** Every case's texts and their fragments, with whose they are. */
class PatternIndex {
  readonly patterns = new Map<string, Pattern>();
  readonly #matcher: SubstringMatcher;
  /** Until `compareCases` has run. */
  #uncompared: Passage[];

  constructor(passages: Passage[]) {
    this.#uncompared = passages.sort((a, b) => Number(a.ofFile) - Number(b.ofFile));
    for (const passage of passages) {
      if (!passage.ofFile) this.#add(passage.folded, passage, true);
      for (const fragment of fragmentsOf(passage.folded)) this.#add(fragment, passage, false);
    }
    this.#matcher = new SubstringMatcher(this.patterns.keys());
  }

  patternsIn(folded: string): Pattern[] {
    return [...this.#matcher.foundIn(folded)].flatMap((key) => this.patterns.get(key) ?? []);
  }

  /** Those of the patterns that only an unseen case has. */
  leaking(found: readonly Pattern[]): Pattern[] {
    if (found.some(mayLeak)) this.compareCases();
    return found.filter(mayLeak);
  }

  /** Finds the patterns that lie inside other cases' texts. It can only excuse a pattern, so it waits for a hit. */
  compareCases(): void {
    for (const passage of this.#uncompared) {
      for (const pattern of this.patternsIn(passage.folded)) {
        // A tuning case's file that quotes an unseen case is a leak itself, and excuses no other.
        if (passage.ofFile && !pattern.ofFile) continue;
        pattern.inTuning ||= passage.owner.split === "tuning";
        pattern.common ||= !pattern.whole && pattern.input !== passage.input;
      }
    }
    this.#uncompared = [];
  }

  #add(key: string, { owner, input, ofFile }: Passage, whole: boolean): void {
    const pattern = this.patterns.get(key) ?? {
      owners: [],
      input,
      whole,
      common: false,
      inTuning: false,
      ofFile,
    };
    if (ofFile && !pattern.ofFile) return;
    pattern.whole ||= whole;
    pattern.inTuning ||= owner.split === "tuning";
    pattern.common ||= pattern.input !== input;
    if (!pattern.common) pattern.owners.push(owner);
    this.patterns.set(key, pattern);
  }
}

/** `ticket-00001` inside `ticket-000012` is not a use of the shorter id. */
function standsAlone(id: string, text: string): boolean {
  for (let at = text.indexOf(id); at >= 0;) {
    const end = at + id.length;
    at = text.indexOf(id, end);
    if (at === end || !/^[\p{L}\p{N}_]/u.test(text.slice(end, end + 2))) return true;
  }
  return false;
}

/**
 * Finds case inputs, expected answers and ids in other text (contamination). "Unseen" means held-out or sealed. Few texts
 * contain any of an unseen case's, so fingerprints of those are tried first, and the cases are indexed only after a hit.
 */
export class LeakDetector {
  readonly #cases: readonly SearchedCase[];
  readonly #minChars: number;
  readonly #passagesOf: (item: SearchedCase) => Passage[];
  #unseenTexts: SubstringMatcher | undefined;
  #unseenFragments: SubstringMatcher | undefined;
  #unseenIds: SubstringMatcher | undefined;
  #built: PatternIndex | undefined;
  #ids: { leaks: Map<string, Leak>; matcher: SubstringMatcher } | undefined;

  constructor(cases: readonly SearchedCase[], minChars: number, graders: readonly ColumnReader[] = []) {
    this.#cases = cases;
    this.#minChars = minChars;
    this.#passagesOf = passageReader(cases, minChars, graders);
  }

  /** The unseen cases whose whole input or answer occurs in the text. */
  unseenIn(text: string): Leak[] {
    return this.unseenInFolded(fold(text));
  }

  unseenInFolded(folded: string): Leak[] {
    const suspects =
      this.#unseenTexts ?? this.#unseenFragments ?? (this.#unseenTexts = this.#unseenMatcher(() => []));
    if (!suspects.some(folded)) return [];
    const found = this.#index.patternsIn(folded).filter(({ whole }) => whole);
    return this.#index.leaking(found).flatMap(({ owners }) => owners);
  }

  /** Whether the text contains an unseen case's input or answer, a long fragment of either, or its id. */
  mentionsUnseen(text: string, folded: string = fold(text)): boolean {
    this.#unseenFragments ??= this.#unseenMatcher(fragmentsOf);
    this.#unseenIds ??= new SubstringMatcher(this.#named.filter(isUnseen).map(({ id }) => id));
    // Avoids listing the owners, which is quadratic when all cases share one input.
    return (
      (this.#unseenFragments.some(folded) &&
        this.#index.leaking(this.#index.patternsIn(folded)).length > 0) ||
      [...this.#unseenIds.foundIn(text)].some((id) => standsAlone(id, text))
    );
  }

  /** Cases of any split whose text, a long fragment of it, or id is in `after` and was not in `before`. */
  addedBetween(before: string, after: string): Leak[] {
    const index = this.#index;
    index.compareCases();
    const old = new Set(index.patternsIn(fold(before)));
    const oldIds = this.#idsIn(before);
    const hits = [
      ...index.patternsIn(fold(after)).flatMap((pattern) => (old.has(pattern) ? [] : leaksOf(pattern))),
      ...this.#idsIn(after).filter((hit) => !oldIds.includes(hit)),
    ];
    return [...new Map(hits.map((hit) => [`${hit.role} ${hit.case_id}`, hit])).values()];
  }

  /** The number of unseen cases with text that is long and unique enough to search for. */
  get searchableUnseenCases(): number {
    const ids = new Set<string>();
    for (const { whole, common, owners } of this.#index.patterns.values()) {
      if (whole && !common) for (const owner of owners) if (isUnseen(owner)) ids.add(owner.case_id);
    }
    return ids.size;
  }

  /** Whether there is any such case. The first unseen text usually shows it, with no index. */
  get canSearch(): boolean {
    const first = findIn(this.#unseenPassages(), ({ ofFile }) => !ofFile);
    if (!first) return false;
    const sharesIt = ({ input, folded }: Passage): boolean =>
      input !== first.input && folded.includes(first.folded);
    return (
      !this.#cases.some((item) => this.#passagesOf(item).some(sharesIt)) || this.searchableUnseenCases > 0
    );
  }

  get #index(): PatternIndex {
    return (this.#built ??= new PatternIndex(this.#cases.flatMap(this.#passagesOf)));
  }

  get #named(): Case[] {
    return this.#cases.filter(({ id }) => id.length >= this.#minChars);
  }

  *#unseenPassages(): Generator<Passage> {
    for (const item of this.#cases) if (isUnseen(item)) yield* this.#passagesOf(item);
  }

  #unseenMatcher(partsOf: (folded: string) => string[]): SubstringMatcher {
    const matcher = new SubstringMatcher([], minFoldedLength(this.#minChars));
    for (const { folded } of this.#unseenPassages()) {
      matcher.add(folded);
      for (const part of partsOf(folded)) matcher.add(part);
    }
    return matcher;
  }

  #idsIn(text: string): Leak[] {
    if (!this.#ids) {
      const leaks = new Map<string, Leak>(
        this.#named.map(({ id, split = "tuning" }) => [id, { case_id: id, split, role: "id" }]),
      );
      this.#ids = { leaks, matcher: new SubstringMatcher(leaks.keys()) };
    }
    const { leaks, matcher } = this.#ids;
    return [...matcher.foundIn(text)].flatMap((id) => (standsAlone(id, text) && leaks.get(id)) || []);
  }
}

function mayLeak({ common, inTuning }: Pattern): boolean {
  return !common && !inTuning;
}

function leaksOf(pattern: Pattern): Leak[] {
  if (pattern.common) return [];
  return pattern.inTuning ? pattern.owners.filter((owner) => !isUnseen(owner)) : pattern.owners;
}

export function isUnseen({ split = "tuning" }: Pick<Case, "split">): boolean {
  return split !== "tuning";
}
