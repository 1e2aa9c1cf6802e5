import { type Case, type Leak, listIn } from "@evalfarm/protocol";
import { type Json, asText } from "@evalfarm/util";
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
function areLabels(values: readonly (Json | undefined)[]): boolean {
  const answers = values
    .filter((value) => value !== undefined)
    .map(asText)
    .sort();
  const isShared = (answer: string, at: number): boolean =>
    answer === answers[at - 1] || answer === answers[at + 1];
  const shared = answers.filter(isShared);
  return shared[0] !== shared.at(-1) && shared.length >= answers.length * SHARED_LABELS;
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
  const isLabelled = areLabels(cases.map(({ expected }) => expected));
  const columns = [...answerColumns(graders)].map(([name, check = ""]) => ({
    name,
    check,
    // A short statement or a tool's name is as general as a label, and a prompt may well have it.
    hasLabels:
      [...OWN_COLUMNS, "label"].includes(check) || areLabels(cases.map(({ fields }) => fields[name])),
  }));
  const without = (hasLabels: boolean, texts: string[]): string[] =>
    hasLabels ? texts.filter((text) => !LABEL.test(text)) : texts;
  return (item) => [
    ...without(isLabelled || item.check === "label", stringsIn(item.expected)),
    ...columns.flatMap(({ name, check, hasLabels }) => {
      if (!Object.hasOwn(item.fields, name)) return [];
      return without(hasLabels, check === "rubric" ? listIn(item, name, /\n/) : stringsIn(item.fields[name]));
    }),
  ];
}

function* passagesOf(
  cases: readonly SearchedCase[],
  minChars: number,
  graders: readonly ColumnReader[],
): Generator<Passage> {
  const answersOf = answerReader(cases, graders);
  for (const item of cases) {
    const foldedInput = fold(asText(item.input));
    // Cases with the same input and different files are different cases.
    const input = foldedInput + (item.files ?? "");
    const parts = [
      { role: "input", texts: askedBy(item), ofFile: false },
      { role: "expected", texts: answersOf(item), ofFile: false },
      { role: "input", texts: item.fileTexts ?? [], ofFile: true },
    ] as const;
    for (const { role, texts, ofFile } of parts) {
      for (const text of texts) {
        const folded = text === item.input ? foldedInput : fold(text);
        // Text that is mostly punctuation folds to a string so short that any file may contain it.
        if (text.trim().length < minChars || folded.length < (minChars * 2) / 3) continue;
        yield { owner: { case_id: item.id, split: item.split ?? "tuning", role }, input, folded, ofFile };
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
  /** Until `#compareCases` has run. */
  #uncompared: Passage[];

  constructor(cases: readonly SearchedCase[], minChars: number, graders: readonly ColumnReader[] = []) {
    const passages = [...passagesOf(cases, minChars, graders)].sort(
      (a, b) => Number(a.ofFile) - Number(b.ofFile),
    );
    for (const passage of passages) {
      if (!passage.ofFile) this.#add(passage.folded, passage, true);
      for (const fragment of fragmentsOf(passage.folded)) this.#add(fragment, passage, false);
    }
    this.#matcher = new SubstringMatcher(this.#patterns.keys());
    this.#uncompared = passages;

    const named = cases.filter((item) => item.id.length >= minChars);
    this.#ids = new Map(named.map(({ id, split = "tuning" }) => [id, { case_id: id, split, role: "id" }]));
    this.#idMatcher = new SubstringMatcher(this.#ids.keys());
  }

  /** The unseen cases whose whole input or answer occurs in the text. */
  unseenIn(text: string): Leak[] {
    return this.unseenInFolded(fold(text));
  }

  unseenInFolded(folded: string): Leak[] {
    const found = this.#patternsIn(folded).filter((pattern) => pattern.whole);
    if (found.some(mayLeak)) this.#compareCases();
    return found.filter(mayLeak).flatMap(({ owners }) => owners);
  }

  /** Whether the text contains an unseen case's input or answer, a long fragment of either, or its id. */
  mentionsUnseen(text: string): boolean {
    const found = this.#patternsIn(fold(text));
    if (found.some(mayLeak)) this.#compareCases();
    // Avoids listing the owners, which is quadratic when all cases share one input.
    return found.some(mayLeak) || this.#idsIn(text).some(isUnseen);
  }

  /** Cases of any split whose text, a long fragment of it, or id is in `after` and was not in `before`. */
  addedBetween(before: string, after: string): Leak[] {
    this.#compareCases();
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
    const ids = new Set<string>();
    for (const { whole, common, owners } of this.#patterns.values()) {
      if (whole && !common) for (const owner of owners) if (isUnseen(owner)) ids.add(owner.case_id);
    }
    return ids.size;
  }

  /** Finds the patterns that lie inside other cases' texts. It can only excuse a pattern, so it waits for a hit. */
  #compareCases(): void {
    for (const passage of this.#uncompared) {
      for (const pattern of this.#patternsIn(passage.folded)) {
        // A tuning case's file that quotes an unseen case is a leak itself, and excuses no other.
        if (passage.ofFile && !pattern.ofFile) continue;
        pattern.inTuning ||= passage.owner.split === "tuning";
        pattern.common ||= !pattern.whole && pattern.input !== passage.input;
      }
    }
    this.#uncompared = [];
  }

  #add(key: string, { owner, input, ofFile }: Passage, whole: boolean): void {
    const pattern = this.#patterns.get(key) ?? {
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
    this.#patterns.set(key, pattern);
  }

  #patternsIn(folded: string): Pattern[] {
    return [...this.#matcher.countsIn(folded).keys()]
      .map((key) => this.#patterns.get(key))
      .filter((found) => found !== undefined);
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

/** `unseenInFolded`, in a tenth of the memory until a text contains an unseen case's, which few ever do. */
export function unseenFinder(
  ...settings: ConstructorParameters<typeof LeakDetector>
): (folded: string) => Leak[] {
  const [cases, minChars, graders = []] = settings;
  const texts = new Set<string>();
  for (const { owner, folded } of passagesOf(cases, minChars, graders)) {
    if (isUnseen(owner)) texts.add(folded);
  }
  const matcher = new SubstringMatcher(texts);
  let detector: LeakDetector | undefined;
  return (folded) =>
    matcher.countsIn(folded).size === 0
      ? []
      : (detector ??= new LeakDetector(...settings)).unseenInFolded(folded);
}

function mayLeak({ common, inTuning }: Pattern): boolean {
  return !common && !inTuning;
}

function leaksOf(pattern: Pattern): Leak[] {
  if (pattern.common) return [];
  return pattern.inTuning ? pattern.owners.filter((owner) => !isUnseen(owner)) : pattern.owners;
}

export function isUnseen(hit: Leak): boolean {
  return hit.split !== "tuning";
}
