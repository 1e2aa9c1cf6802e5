import type { ConvertedEval } from "./promptfoo/convert.ts";

export { readCases } from "./cases/read-cases.ts";
export { readConfig, readGate } from "./config/read-config.ts";
export { parseResults } from "./results/parse-results.ts";
export { HARBOR_RESULT_FILE, readHarborJob } from "./results/harbor/job-folder.ts";
export { readResultFile } from "./results/result-file.ts";
export { MANIFEST_FILE, SPLIT_FILE } from "./annotation-files.ts";
export { readOperatorConfig } from "./config/operator-config.ts";
export { guessColumns } from "./cases/guess-columns.ts";
export { readJudgeConfig } from "./config/judge-config.ts";
export { readJsonFile } from "./json-file.ts";
export { asImported, caseOfAttempt } from "./results/own-results.ts";
export { describeIssue, parseOrThrow } from "./schema-problems.ts";
export { resolveTask } from "./tasks/resolve-task.ts";
export type { TaskContext } from "./tasks/task-context.ts";
export { type TaskFolder, readTaskFolders } from "./tasks/task-folders.ts";
export { mediaTypeOf } from "./prompts/media-type.ts";
export { type PromptRequest, type PromptTemplate, loadPrompt } from "./prompts/prompt-template.ts";
export { readBytes } from "./text-file.ts";
export { openingOf } from "./prompts/input-messages.ts";
export { servicePlaceholders, serviceRequest } from "./prompts/service-request.ts";
export { valueAt } from "./value-at.ts";

/** Loaded on demand, with the YAML parser. */
export async function convertPromptfoo(path: string): Promise<ConvertedEval> {
  return (await import("./promptfoo/convert.ts")).convertPromptfoo(path);
}
