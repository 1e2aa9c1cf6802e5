import { STOP_AT_FIRST_PROBLEM, UserError, listSome, sum, truncate } from "@evalfarm/util";
import { closest, distance } from "fastest-levenshtein";
import * as z from "zod";

type Issue = z.core.$ZodIssue;

/** In an input with more values than this, parsing stops at the first issue. */
const MAX_SEARCHED = 100_000;

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text in quotes",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list in [brackets]",
  object: "a table of keys and values",
  record: "a table of keys and values",
};

/** The zod error map. A message continues a sentence that starts with the key. A schema's own message wins. */
function requirement(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `must be ${issue.values.map((value) => JSON.stringify(value)).join(" or ")}`;
    case "too_small":
      if (issue.origin === "array" || issue.origin === "string") return "must not be empty";
      return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
    case "too_big":
      return `must be ${issue.inclusive ? "at most" : "less than"} ${issue.maximum}`;
    case "invalid_format":
      return issue.format === "starts_with" ? `must start with ${String(issue["prefix"])}` : undefined;
    case "invalid_key":
      return "must be named with letters, digits and _ only";
    case "unrecognized_keys":
      return suggestKey(
        issue.keys[0] ?? "",
        issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [],
      );
    default:
      return "has the wrong form";
  }
}

/** If a value is closer to one member of a union than to the others, returns that member's issues in place of the union's. */
function withinUnion(issue: Issue): Issue[] {
  if (issue.code !== "invalid_union") return [issue];
  const strayKeys = (form: Issue[]): number =>
    sum(form, (inner) => ("keys" in inner ? inner.keys.length : 0));
  const [fitting, another] = issue.errors
    .filter((form) => form.some(({ path }) => path.length > 0) || strayKeys(form) > 0)
    .sort((a, b) => strayKeys(a) - strayKeys(b));
  if (!fitting || (another && strayKeys(another) === strayKeys(fitting))) return [issue];
  return fitting.map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] }));
}

function isSmall(value: unknown): boolean {
  const found = [value];
  for (const next of found) {
    const children: unknown[] = typeof next === "object" && next !== null ? Object.values(next) : [];
    if (found.length + children.length > MAX_SEARCHED) return false;
    for (const child of children) found.push(child);
  }
  return true;
}

/** Parses with `schema`, or throws a UserError with the message that `describe` gives for the first issue. */
export function parseOrThrow<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  describe: (issue: Issue) => string,
): z.output<Schema> {
  const parsed = schema.safeParse(value, STOP_AT_FIRST_PROBLEM);
  if (parsed.success) return parsed.data;
  // Parsing with these options is several times slower, so only a failure pays for the wording.
  const options = { error: requirement, reportInput: true, ...(!isSmall(value) && STOP_AT_FIRST_PROBLEM) };
  const { issues } = schema.safeParse(value, options).error ?? parsed.error;
  // A misspelt key also causes a missing one, and is the better clue.
  const all = issues.flatMap(withinUnion);
  const issue = all.find(({ code }) => code === "unrecognized_keys") ?? all[0];
  throw issue ? new UserError(describe(issue)) : parsed.error;
}

export function unknownKey({ keys, path }: z.core.$ZodIssueUnrecognizedKeys): string {
  return `unknown key \`${keys[0]}\`${path.length > 0 ? ` in [${keyPath(path)}]` : ""}.`;
}

/** Such as: `repeats` must be a number, but is "three". */
export function describeIssue(issue: Issue, key: string = keyPath(issue.path)): string {
  if (issue.code === "unrecognized_keys") return `${unknownKey(issue)} ${issue.message}`;
  const subject = key === "" ? "the content" : `\`${key}\``;
  if (issue.input === undefined) return `${subject} is missing, and ${issue.message}.`;
  const isScalar = typeof issue.input !== "object" || issue.input === null;
  const found =
    isScalar && issue.input !== "" && issue.code !== "invalid_key" ? `, but is ${preview(issue.input)}` : "";
  return `${subject} ${issue.message}${found}.`;
}

export function keyPath(path: readonly PropertyKey[]): string {
  return path
    .map((part, index) => (typeof part === "number" ? `[${part}]` : `${index > 0 ? "." : ""}${String(part)}`))
    .join("");
}

export function preview(value: unknown): string {
  if (typeof value !== "string") return String(value);
  return JSON.stringify(truncate(value, 60));
}

/** Suggests the nearest known key, or lists them all if none is near. */
function suggestKey(key: string, known: readonly string[]): string {
  const typed = key.toLowerCase();
  const nearest = closest(typed, known);
  const suggestion =
    distance(typed, nearest) <= Math.max(2, typed.length / 3)
      ? nearest
      : known.find((name) => name.startsWith(typed) || name.endsWith(`_${typed}`));
  return suggestion ? `Did you mean \`${suggestion}\`?` : `Remove it, or use one of: ${listSome(known, 50)}.`;
}
