export { type GivenVerdict, combineVerdicts, outcomeOf } from "./combine.ts";
export {
  describeWrongField,
  graderRequest,
  parseGraderOutput,
  parseJudgeOutput,
  parseLenientJson,
} from "./command-io.ts";
export type { AttemptToGrade, GraderJobs } from "./core/grader.ts";
export * from "./grader-table.ts";
export { type CaseGrader, RunGraders, caseThrough, graderOf } from "./grading.ts";
export { type JudgeModel, askJudge } from "./judge/ask-judge.ts";
export { judgeSystemPrompt } from "./judge/prompts.ts";
export { referenceOutput } from "./reference-output.ts";
export { GRADERS } from "./registry.ts";
export { strictCaseSchema, strictConfigSchema, strictRunSpecSchema } from "./schemas.ts";
export * from "./test-suite/report.ts";
export { dialogueOf, transcriptOf } from "./transcript.ts";
