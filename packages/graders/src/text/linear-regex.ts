import { messageOf } from "@evalfarm/util";
import { RE2JS } from "re2js";
import { UngradableCase } from "../core/grader.ts";
import { quote } from "./normalize.ts";

/** RE2 matches in linear time, so no output can hang the coordinator. */
export function compileLinearRegex(pattern: string): { test(text: string): boolean; toString(): string } {
  try {
    const compiled = RE2JS.compile(pattern);
    return { test: (text) => compiled.matcher(text).find(), toString: () => pattern };
  } catch (error) {
    throw new UngradableCase(
      `the pattern ${quote(pattern)} is not RE2 syntax, which has no lookaround or backreferences (${messageOf(error)})`,
    );
  }
}
