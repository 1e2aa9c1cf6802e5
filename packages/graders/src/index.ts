export { graderRequest, parseGraderOutput, parseJudgeOutput } from "./command-io.ts";
export type { GraderJobs, GradingSpec } from "./core/grader.ts";
export * from "./grader-table.ts";
export { RunGraders, graderOf, outcomeOf } from "./grading.ts";
export { askJudge } from "./judge/ask-judge.ts";
export { judgeSystemPrompt } from "./judge/prompts.ts";
export { GRADERS } from "./registry.ts";
export { strictCaseSchema, strictConfigSchema, strictRunSpecSchema } from "./schemas.ts";
export * from "./test-suite/report.ts";
