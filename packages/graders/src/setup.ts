import { type Case, type CheckName, type Config, listIn } from "@evalfarm/protocol";
import { UserError, asText } from "@evalfarm/util";
import { acceptedAnswers, isWorkedAnswer } from "./answers.ts";
import { quoted } from "./checker.ts";

type GraderTable = Config["grader"];

/** The checks that read each key of [grader]. Where `check` is left out, the first key that is set implies it. */
const READ_BY = {
  command: ["command", "tests"],
  dir: ["command", "tests"],
  rubric: ["rubric"],
  model: ["rubric"],
  upstream: ["rubric"],
  effort: ["rubric"],
  max_tokens: ["rubric"],
  labels: ["label"],
  pattern: ["regex"],
  schema: ["json_schema"],
  tolerance: ["number"],
  relative_tolerance: ["number"],
} satisfies Record<Exclude<keyof GraderTable, "check" | "grade_twice">, [CheckName, ...CheckName[]]>;

function keysSetIn(table: GraderTable): (keyof typeof READ_BY)[] {
  return (Object.keys(READ_BY) as (keyof typeof READ_BY)[]).filter((key) => table[key] !== undefined);
}

function statedCheck(table: GraderTable): CheckName | undefined {
  const [key] = keysSetIn(table);
  return table.check ?? (key && READ_BY[key][0]);
}

/** The check of the cases that name none of their own. */
export function defaultCheck(table: GraderTable, cases: readonly Case[]): CheckName {
  const isWorked = cases.every(({ check, expected }) => check !== undefined || isWorkedAnswer(expected));
  return statedCheck(table) ?? (isWorked && cases.some(({ check }) => !check) ? "number" : "exact");
}

/** The labels of the cases that list none: all of their answers. */
export function defaultLabels(cases: readonly Case[], check: CheckName): string[] {
  const answers = cases
    .filter((item) => (item.check ?? check) === "label" && listIn(item, "labels").length === 0)
    .flatMap(({ expected = "" }) => (acceptedAnswers(expected) ? [] : asText(expected).trim()));
  return [...new Set(answers)].filter(Boolean).sort();
}

/** @throws UserError for a key that no case's check reads, since the user believes that it applies. */
export function requireKeysUsed(table: GraderTable, cases: readonly Case[]): void {
  const check = defaultCheck(table, cases);
  const used = new Set(cases.map((item) => item.check ?? check));
  const unused = keysSetIn(table).filter((key) => !READ_BY[key].some((reader) => used.has(reader)));
  const [first] = unused;
  if (first === undefined) return;
  const keys = unused.map((key) => `\`${key}\``).join(", ");
  throw new UserError(
    `${keys} in [grader] would be ignored: a case has one check, and these are graded by "${[...used].join('" or "')}". ` +
      `Remove what does not apply, or choose "${READ_BY[first][0]}" with \`check\`, in [grader] or in a column of the cases.`,
  );
}

/** @throws UserError where `expected` lists texts and nothing says whether an output should be one of them or all. */
export function requireClearAnswers(table: GraderTable, cases: readonly Case[]): void {
  if (statedCheck(table) !== undefined) return;
  const listsTexts = (expected: Case["expected"] = null): boolean =>
    acceptedAnswers(expected) !== null && !(Array.isArray(expected) && expected.every(Number.isFinite));
  const item = cases.find(({ check, expected }) => check === undefined && listsTexts(expected));
  if (!item) return;
  throw new UserError(
    `The expected answer of case "${item.id}" is a list, ${quoted(asText(item.expected ?? ""))}, and the config names no check. ` +
      'In [grader], set check = "label" if any one entry is a right answer, or check = "exact" if the app must print the whole list as JSON.',
  );
}
