import { nonEmptyTextSchema } from "@evalfarm/protocol";
import { asText, memoize } from "@evalfarm/util";
import { PASS, UngradableCase, defineOutputGrader, fail } from "../core/grader.ts";
import { requireExpected } from "../text/expected.ts";
import { normalize } from "../text/normalize.ts";

export const regex = defineOutputGrader({
  name: "regex",
  description: "Passes if the pattern, or each in an `expected` list, matches anywhere in the output.",
  settings: {
    pattern: nonEmptyTextSchema
      .optional()
      .describe("A regular expression in RE2 syntax. By default, each case's `expected`."),
  },
  readsExpectedAs: (settings) => (settings["pattern"] === undefined ? "rule" : undefined),
  example: { settings: { pattern: "#[0-9]+" }, passes: "Order #12", fails: "Order 12" },
  async create({ pattern }) {
    // Imported on demand: RE2 is large, and most runs do not need it.
    const compile = memoize((await import("../text/linear-regex.ts")).compileLinearRegex);
    return (item) => {
      const written = pattern ?? requireExpected(item);
      const isList = Array.isArray(written) && written.every((entry) => typeof entry === "string");
      const sources = isList ? written : [asText(written)];
      if (sources.length === 0 || sources.includes("")) {
        throw new UngradableCase("its pattern is empty, which every output matches. Fill it in");
      }
      const compiled = sources.map((source) => compile(source));
      return (output) => {
        const text = normalize(output);
        return compiled.every((one) => one.test(text)) ? PASS : fail("the output does not match the pattern");
      };
    };
  },
});
