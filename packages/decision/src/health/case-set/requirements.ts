import type { Case } from "@evalfarm/protocol";
import { groupBy, parseJson, isRecord } from "@evalfarm/util";
import { stringsIn } from "../../case-text.ts";
import { fold } from "../../fold.ts";
import { sum } from "../../intervals.ts";
import { LONGEST_LABEL, labelsOf } from "./declared.ts";

/** More recurring answers than this are the common answers of a large quiz, not a set of labels. */
const MAX_LABELS = 200;
/** Among open answers, one must recur this often to be a label and not a coincidence. */
const LONE_LABEL = { inputs: 5, share: 0.05 };
/** Numbers, with or without a unit, and answers that a question implies by its form. */
const NEEDS_NO_NAMING = /^\P{L}*(?:\p{N}|$)|^\s*(?:yes|no|true|false|null)\W*$/iu;

/** A word that the grader wants to see in the output, and that the app could not work out unaided. */
export interface Requirement {
  item: Case;
  kind: "label" | "key";
  word: string;
  folded: string;
}

/** A CSV holds JSON as text. */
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

function wantedKeys(item: Case): string[] {
  const { check } = item;
  // What `expected` means to these is no answer that the output must equal.
  if (["command", "tests", "rubric", "regex"].includes(check ?? "")) return [];
  const expected = structureOf(item);
  const isSchema = isRecord(expected) && (expected.type === "object" || expected.type === "array");
  return isSchema || check === "json_schema" ? requiredBy(expected) : keysIn(expected);
}

function shortAnswerOf(item: Case): string | null {
  const answer = structureOf(item);
  return typeof answer === "string" && answer.length <= LONGEST_LABEL ? answer : null;
}

/** Folded answers that recur as labels do. Copies of one case do not make its answer recur. */
function recurringAnswers(cases: readonly Case[]): Set<string> {
  const byAnswer = groupBy(cases, (item) => {
    const answer = structureOf(item);
    return typeof answer === "string" && !NEEDS_NO_NAMING.test(answer) ? fold(answer) : null;
  });
  const answers = [...byAnswer].map(([answer, alike]) => ({
    answer,
    inputs: new Set(alike.map(({ group, input }) => group ?? fold(JSON.stringify(input)))).size,
  }));
  const total = sum(answers, ({ inputs }) => inputs);
  const shared = answers.filter(({ inputs }) => inputs > 1);
  const isClassification = shared.length <= MAX_LABELS && sum(shared, ({ inputs }) => inputs) * 2 > total;
  const fewest = isClassification ? 2 : Math.max(LONE_LABEL.inputs, LONE_LABEL.share * total);
  return new Set(shared.flatMap(({ answer, inputs }) => (inputs >= fewest ? answer : [])));
}

function wantedLabels(item: Case, recurring: ReadonlySet<string>): string[] {
  const answer = shortAnswerOf(item);
  if (answer !== null && recurring.has(fold(answer))) return [answer];
  const declared = new Set(labelsOf(item));
  return declared.size === 0 ? [] : stringsIn(item.expected).filter((text) => declared.has(fold(text)));
}

export function requirementsOf(cases: readonly Case[]): Requirement[] {
  const recurring = recurringAnswers(cases);
  return cases.flatMap((item) => {
    const wanted = (kind: Requirement["kind"], words: readonly string[]): Requirement[] =>
      [...new Set(words)]
        .map((word) => ({ item, kind, word, folded: fold(word) }))
        .filter(({ word, folded }) => folded !== "" && !NEEDS_NO_NAMING.test(word));
    return [...wanted("label", wantedLabels(item, recurring)), ...wanted("key", wantedKeys(item))];
  });
}
