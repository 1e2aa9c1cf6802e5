import { type Case, nonEmptyTextSchema } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { type CheckResult, UngradableCase, defineGrader } from "../core/grader.ts";
import { judgeSystemPrompt } from "../judge/prompts.ts";
import { normalize } from "../text/normalize.ts";
import { dialogueOf } from "../transcript.ts";
import { requireJudge, rubricSchema, statementsOf } from "./rubric.ts";

const VERDICTS = ["A", "B", "tie"];
const SYSTEM_PROMPT = judgeSystemPrompt(
  `Two versions of an application answered one "input". Say which output serves it better: "A" for "output_a", "B" for "output_b", or "tie". Any "criteria" say what is better, any "reference" is a right answer, and any "conversation" is what led up to the outputs. The order of the two means nothing.`,
  VERDICTS,
);

const TIE = { score: 0.5, reason: "the output ties with the baseline's" };

/**
 * By the verdicts with the output first, and then second. The judge's own reasons stay in the trace of its calls: they
 * may quote the baseline, and a proposer reads a check's reason.
 */
const RESULTS: Readonly<Record<string, CheckResult>> = {
  "A B": { score: 1 },
  "B A": { score: 0, reason: "the judge preferred the baseline's output, in both orders" },
  "tie tie": TIE,
};
const DISAGREEMENT = { score: 0.5, reason: "the judge's verdict changed with the order of the two outputs" };

function frozenOutput({ expected = null, baselines }: Case, baseline: string | undefined): string {
  if (baseline === undefined) {
    if (expected !== null && asText(expected).trim() !== "") return asText(expected);
    throw new UngradableCase(
      "it has no expected answer to compare with. Add one, or name a run in `baseline`",
    );
  }
  const output = baselines?.[baseline];
  if (typeof output === "string") return output;
  throw new UngradableCase(
    `the baseline ${baseline} has no output for this id and input. Run the baseline on it, or list it in exclude_cases`,
  );
}

export const pairwise = defineGrader({
  name: "pairwise",
  description:
    "Asks a judge model, in both orders, whether the output is better than a baseline's. Scores 1 for two wins, 0 for two losses, and otherwise 0.5.",
  settings: {
    baseline: nonEmptyTextSchema
      .optional()
      .describe(
        "The run folder with the outputs to beat, as `DIR` or `DIR#VARIANT`. Each case's first output counts. By default, each case's `expected`.",
      ),
    rubric: rubricSchema,
  },
  readsExpectedAs: () => "rule",
  example: { expected: "Soon.", passes: "On Friday, by noon.", fails: "Dunno." },
  uses: "judge",
  create: (settings, spec) => (item) => {
    requireJudge(spec);
    const frozen = normalize(frozenOutput(item, settings.baseline));
    const statements = statementsOf(item, settings.rubric);
    const criteria = statements.length > 0 ? { criteria: statements } : {};
    const shared = {
      input: item.input,
      ...criteria,
      // Where `expected` is one of the two outputs, showing it again would give that one away.
      reference: settings.baseline === undefined ? undefined : item.expected,
    };
    return async (attempt, jobs) => {
      const messages = attempt.isConversation ? await attempt.readTranscript() : undefined;
      // A baseline has a whole conversation to compare with. `expected` is only a last reply.
      const isWhole = messages !== undefined && settings.baseline !== undefined;
      const output = normalize(isWhole ? dialogueOf(messages) : await attempt.readOutput());
      const data = {
        ...shared,
        conversation: messages && !isWhole ? dialogueOf(messages.slice(0, -1)) : undefined,
      };
      if (output === frozen) {
        return { checks: { pairwise: { ...TIE, ...criteria } } };
      }
      const questions = {
        first: JSON.stringify({ ...data, output_a: output, output_b: frozen }),
        second: JSON.stringify({ ...data, output_a: frozen, output_b: output }),
      };
      const { model, judgements } = await jobs.askJudge(SYSTEM_PROMPT, questions, VERDICTS);
      const [first, second] = [judgements["first"]?.verdict, judgements["second"]?.verdict];
      const result =
        first && second
          ? (RESULTS[`${first} ${second}`] ?? DISAGREEMENT)
          : { pass: null, reason: "the judge gave no verdict in one of the two orders" };
      return { checks: { pairwise: { judge: model, ...result, ...criteria } } };
    };
  },
});
