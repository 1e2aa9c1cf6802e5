import type { Case, Finding } from "@evalfarm/protocol";
import { asText, isRecord, listSome, parseJson, pluralize } from "@evalfarm/util";
import { type SetScan, casesWhere, distinctScan } from "../../cases/scan.ts";
import { stringsIn } from "../../leaks/leak-detector.ts";
import { fold } from "../../text/fold.ts";
import { SubstringMatcher } from "../../text/substring-matcher.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import { MAX_LABEL_LENGTH, labelsOf } from "./fields.ts";

/** With more recurring answers than this, the set is a large quiz and not a classification task. */
const MAX_LABELS = 200;
/** Outside a classification task, an answer is a label only if it recurs for this many inputs and this share of them. */
const RECURRING_LABEL = { inputs: 5, share: 0.05 };
/** Answers that a prompt need not list: numbers, with or without a unit, and yes/no values. */
const SELF_EVIDENT = /^\P{L}*(?:\p{N}|$)|^\s*(?:yes|no|true|false|null)\W*$/iu;

/** The graders that treat `expected` as an answer to compare the output with. */
const ANSWER_GRADERS: readonly string[] = ["exact", "contains", "label", "number", "json_schema"];

/** A label or JSON key that the grader expects in the output, and that the app cannot guess unless it is told. */
interface Requirement {
  kind: "label" | "key";
  word: string;
  folded: string;
}

/** The expected answer, parsed if it is JSON text, as it is when it comes from a CSV. */
function structureOf({ expected }: Case): unknown {
  if (typeof expected !== "string") return expected;
  return /^\s*[[{]/.test(expected) ? (parseJson(expected) ?? expected) : expected;
}

function keysIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(keysIn);
  return isRecord(value) ? Object.entries(value).flatMap(([key, child]) => [key, ...keysIn(child)]) : [];
}

function textsIn(list: unknown): string[] {
  return Array.isArray(list) ? list.filter((entry) => typeof entry === "string") : [];
}

function requiredBy(schema: unknown): string[] {
  if (!isRecord(schema)) return [];
  const children = isRecord(schema.properties) ? Object.values(schema.properties) : [];
  return [...textsIn(schema.required), ...[...children, schema.items].flatMap(requiredBy)];
}

function requiredKeys(item: Case): string[] {
  const { check } = item;
  if (check !== undefined && !ANSWER_GRADERS.includes(check)) return [];
  const expected = structureOf(item);
  const isSchema = isRecord(expected) && (expected.type === "object" || expected.type === "array");
  return isSchema || check === "json_schema" ? requiredBy(expected) : keysIn(expected);
}

function shortAnswerOf(item: Case): string | null {
  const answer = structureOf(item);
  return typeof answer === "string" && answer.length <= MAX_LABEL_LENGTH ? answer : null;
}

function foldedAnswerOf(item: Case): string | null {
  const answer = structureOf(item);
  return typeof answer === "string" && !SELF_EVIDENT.test(answer) ? fold(answer) : null;
}

/** The folded answers that recur often enough to be labels. Duplicates of one case count once. */
function* recurringAnswers(): SetScan<Set<string>> {
  const { sizes: inputs } = yield* distinctScan((item) => {
    const answer = foldedAnswerOf(item);
    return answer === null ? null : [answer, item.group ?? fold(JSON.stringify(item.input))];
  });
  const total = inputs.reduce((a, b) => a + b, 0);
  const shared = inputs.filter((count) => count > 1);
  if (shared.length === 0) return new Set();
  const isClassification = shared.length <= MAX_LABELS && shared.reduce((a, b) => a + b) * 2 > total;
  const minInputs = isClassification ? 2 : Math.max(RECURRING_LABEL.inputs, RECURRING_LABEL.share * total);
  const firsts = yield* casesWhere((_, position) => (inputs[position] ?? 0) >= minInputs);
  return new Set(firsts.flatMap((item) => foldedAnswerOf(item) ?? []));
}

function requiredLabels(item: Case, recurring: ReadonlySet<string>): string[] {
  const answer = shortAnswerOf(item);
  if (answer !== null && recurring.has(fold(answer))) return [answer];
  const declared = new Set(labelsOf(item));
  return declared.size === 0 ? [] : stringsIn(item.expected).filter((text) => declared.has(fold(text)));
}

function requirementsOf(item: Case, recurring: ReadonlySet<string>): Requirement[] {
  const wanted = (kind: Requirement["kind"], words: readonly string[]): Requirement[] =>
    [...new Set(words)]
      .map((word) => ({ kind, word, folded: fold(word) }))
      .filter(({ word, folded }) => folded !== "" && !SELF_EVIDENT.test(word));
  return [...wanted("label", requiredLabels(item, recurring)), ...wanted("key", requiredKeys(item))];
}

/** Remembers the requirements of recurring answers, which most cases of a classification task have. */
function requirementReader(recurring: ReadonlySet<string>): (item: Case) => Requirement[] {
  const known = new Map<unknown, Requirement[]>();
  return (item) => {
    const isPlain = item.fields["labels"] === undefined && item.check === undefined;
    const requirements = (isPlain && known.get(item.expected)) || requirementsOf(item, recurring);
    if (isPlain && known.size < MAX_LABELS) known.set(item.expected, requirements);
    return requirements;
  };
}

export function* unstatedRequirement(prompts: string): SetScan<Finding[]> {
  const requiredOf = requirementReader(yield* recurringAnswers());
  const required = new Set<string>();
  yield (item) => requiredOf(item).forEach(({ folded }) => required.add(folded));
  if (required.size === 0) return [];
  const stated = new SubstringMatcher(required).foundIn(fold(prompts));
  if (stated.size === required.size) return [];
  const [words, ids] = [{ label: new Set<string>(), key: new Set<string>() }, new Array<string>()];
  yield (item) => {
    let ownText: string | undefined;
    for (const { kind, word, folded } of requiredOf(item)) {
      if (stated.has(folded) || (ownText ??= fold(asText(item.input))).includes(folded)) continue;
      words[kind].add(word);
      if (ids.at(-1) !== item.id) ids.push(item.id);
    }
  };
  if (ids.length === 0) return [];
  const named = Object.entries(words).flatMap(([kind, own]) =>
    [...own].map((word) => `the ${kind} ${quoted(word)}`),
  );
  const message =
    `In ${pluralize(ids.length, "case")}, the grader wants what neither the app's files nor the input names: ${listSome([...new Set(named)].sort(), MAX_NAMED)}. ` +
    "Name each in the prompt, or the score measures guessing.";
  return [finding("unstated_requirement", "warning", message, ids)];
}
