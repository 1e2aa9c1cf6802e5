import { type Case, RESERVED_NAME, graderHeader, listIn, nonEmptyTextSchema } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import * as z from "zod";
import { type GradingSpec, UngradableCase, defineGrader } from "../core/grader.ts";
import { judgeSystemPrompt } from "../judge/prompts.ts";
import { dialogueOf } from "../transcript.ts";

const VERDICTS = ["pass", "fail"];
const SYSTEM_PROMPT = judgeSystemPrompt(
  `You check one statement about an application's output. Say "pass" where "statement" is true of "output", given "input" and any "reference" answer, and otherwise "fail". Judge nothing else.`,
  VERDICTS,
);

export const rubricSchema = z
  .array(nonEmptyTextSchema)
  .min(1)
  .max(LIMITS.rubricStatements)
  .optional()
  .describe(
    "Statements that must be true of every output, or for `pairwise` what makes one better. A case's `rubric` column adds its own, one a line.",
  );

export function statementsOf(item: Case, shared: readonly string[] = []): string[] {
  return [...new Set([...shared, ...listIn(item, "rubric", /\n/)])];
}

export function requireJudge({ model }: GradingSpec): void {
  if (!model) throw new UngradableCase("the config names no judge. Add model and upstream to its table");
}

export const rubric = defineGrader({
  name: "rubric",
  description: "Asks a judge model whether each statement is true of the output. Each statement is a check.",
  settings: { rubric: rubricSchema },
  example: { settings: { rubric: ["It is polite."] }, passes: "Thank you!", fails: "Go away." },
  uses: "judge",
  columnField: "rubric",
  findConflict: ({ name, check, model, upstream }) =>
    (model === undefined) === (upstream === undefined)
      ? undefined
      : `${check === "similarity" ? check : "a judge"} needs both \`model\` and \`upstream\` in ${graderHeader(name)}.`,
  create: (settings, spec) => (item) => {
    requireJudge(spec);
    const statements = statementsOf(item, settings.rubric);
    if (statements.length === 0) {
      throw new UngradableCase("it has no statement. Add rubric to its table, or a rubric column");
    }
    if (statements.length > LIMITS.rubricStatements) {
      throw new UngradableCase(`it has over ${LIMITS.rubricStatements} statements. Keep those that matter`);
    }
    if (statements.includes(RESERVED_NAME)) {
      throw new UngradableCase(`the statement "${RESERVED_NAME}" is a reserved name. Reword it`);
    }
    return async (attempt, jobs) => {
      const output = attempt.isConversation
        ? dialogueOf(await attempt.readTranscript())
        : await attempt.readOutput();
      const data = { input: item.input, reference: item.expected, output };
      // One question per statement, so that one verdict cannot bias the next.
      const questions = Object.fromEntries(
        statements.map((statement) => [statement, JSON.stringify({ ...data, statement })]),
      );
      const { model, judgements } = await jobs.askJudge(SYSTEM_PROMPT, questions, VERDICTS);
      const checks = Object.fromEntries(
        Object.entries(judgements).map(([statement, { verdict, reason }]) => [
          statement,
          { pass: verdict === null ? null : verdict === "pass", reason, judge: model },
        ]),
      );
      return { checks };
    };
  },
});
