import { PASS, UngradableCase, defineOutputGrader, fail } from "../core/grader.ts";
import { requireLiteralExpected, requireText } from "../text/expected.ts";
import { normalize } from "../text/normalize.ts";

export const contains = defineOutputGrader({
  name: "contains",
  description: "Passes if `expected` occurs in the output.",
  settings: {},
  example: { expected: "Paris", passes: "It is Paris.", fails: "It is Lyon." },
  create: () => (item) => {
    const wanted = requireText(requireLiteralExpected(item));
    if (!wanted) {
      throw new UngradableCase("its expected text is empty, which every output contains. Fill it in");
    }
    return (output) =>
      normalize(output).includes(wanted) ? PASS : fail("the output lacks the expected text");
  },
});
