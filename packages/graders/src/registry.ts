import { command } from "./built-in/command.ts";
import { contains } from "./built-in/contains.ts";
import { exact } from "./built-in/exact.ts";
import { jsonSchema } from "./built-in/json-schema.ts";
import { label } from "./built-in/label.ts";
import { number } from "./built-in/number.ts";
import { regex } from "./built-in/regex.ts";
import { rubric } from "./built-in/rubric.ts";
import { tests } from "./built-in/tests.ts";
import type { Grader } from "./core/grader.ts";

/** Every built-in grader. Config and case validation, `evalfarm schema`, the API and the reference all derive from this list. */
export const GRADERS: readonly Grader[] = [
  exact,
  contains,
  label,
  regex,
  jsonSchema,
  number,
  command,
  tests,
  rubric,
];
