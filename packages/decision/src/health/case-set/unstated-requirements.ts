import type { Case, Finding } from "@evalfarm/protocol";
import { asText, groupBy, isRecord, listSome, parseJson, pluralize, sum } from "@evalfarm/util";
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
  item: Case;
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

/** The folded answers that recur often enough to be labels. Duplicates of one case count once. */
function recurringAnswers(cases: readonly Case[]): Set<string> {
  const byAnswer = groupBy(cases, (item) => {
    const answer = structureOf(item);
    return typeof answer === "string" && !SELF_EVIDENT.test(answer) ? fold(answer) : null;
  });
  const answers = [...byAnswer].map(([answer, same]) => ({
    answer,
    inputs: new Set(same.map(({ group, input }) => group ?? fold(JSON.stringify(input)))).size,
  }));
  const total = sum(answers, ({ inputs }) => inputs);
  const shared = answers.filter(({ inputs }) => inputs > 1);
  const isClassification = shared.length <= MAX_LABELS && sum(shared, ({ inputs }) => inputs) * 2 > total;
  const minInputs = isClassification ? 2 : Math.max(RECURRING_LABEL.inputs, RECURRING_LABEL.share * total);
  return new Set(shared.flatMap(({ answer, inputs }) => (inputs >= minInputs ? answer : [])));
}

function requiredLabels(item: Case, recurring: ReadonlySet<string>): string[] {
  const answer = shortAnswerOf(item);
  if (answer !== null && recurring.has(fold(answer))) return [answer];
  const declared = new Set(labelsOf(item));
  return declared.size === 0 ? [] : stringsIn(item.expected).filter((text) => declared.has(fold(text)));
}

function requirementsOf(cases: readonly Case[]): Requirement[] {
  const recurring = recurringAnswers(cases);
  return cases.flatMap((item) => {
    const wanted = (kind: Requirement["kind"], words: readonly string[]): Requirement[] =>
      [...new Set(words)]
        .map((word) => ({ item, kind, word, folded: fold(word) }))
        .filter(({ word, folded }) => folded !== "" && !SELF_EVIDENT.test(word));
    return [...wanted("label", requiredLabels(item, recurring)), ...wanted("key", requiredKeys(item))];
  });
}

export function unstatedRequirement(cases: readonly Case[], prompts: string): Finding[] {
  const requirements = requirementsOf(cases);
  if (requirements.length === 0) return [];
  const stated = new SubstringMatcher(new Set(requirements.map(({ folded }) => folded))).foundIn(
    fold(prompts),
  );
  const byCase = groupBy(requirements, ({ item, folded }) => (stated.has(folded) ? null : item));
  const unstated = [...byCase].flatMap(([{ input }, wanted]) => {
    const ownText = fold(asText(input));
    return wanted.filter(({ folded }) => !ownText.includes(folded));
  });
  if (unstated.length === 0) return [];
  const words = [...new Set(unstated.map(({ kind, word }) => `the ${kind} ${quoted(word)}`))].sort();
  const ids = new Set(unstated.map(({ item }) => item.id));
  const message =
    `In ${pluralize(ids.size, "case")}, the grader wants what neither the app's files nor the input names: ${listSome(words, MAX_NAMED)}. ` +
    "Name each in the prompt, or the score measures guessing.";
  return [finding("unstated_requirement", "warning", message, ids)];
}
