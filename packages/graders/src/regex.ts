import type { CheckSettings } from "@evalfarm/protocol";
import { asText, messageOf, memoize } from "@evalfarm/util";
import { RE2JS } from "re2js";
import { type Checker, PASS, Ungradable, expectedOf, fail, plain, quoted } from "./checker.ts";

/** RE2 takes linear time, so no output can hang the coordinator. */
export function linearPattern(pattern: string): { test(text: string): boolean; toString(): string } {
  try {
    const compiled = RE2JS.compile(pattern);
    return { test: (text) => compiled.matcher(text).find(), toString: () => pattern };
  } catch (error) {
    throw new Ungradable(
      `the pattern ${quoted(pattern)} is not RE2 syntax, which has no lookaround or backreferences (${messageOf(error)})`,
    );
  }
}

export function regex(settings: CheckSettings): Checker {
  const compiled = memoize(linearPattern);
  return (item) => {
    const text = settings.pattern ?? asText(expectedOf(item));
    if (text === "") throw new Ungradable("its pattern is empty, which every output matches. Fill it in");
    const pattern = compiled(text);
    return (output) => (pattern.test(plain(output)) ? PASS : fail("the output does not match the pattern"));
  };
}
