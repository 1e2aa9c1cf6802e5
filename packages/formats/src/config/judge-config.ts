import { type JudgeConfig, JUDGE_PLACEHOLDERS, judgeConfigSchema } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { describeIssue, parseOrThrow } from "../schema-problems.ts";
import { readTextFile } from "../text-file.ts";
import { findImageConflict } from "./conflicts.ts";
import { checkPlaceholders } from "./placeholders.ts";
import { CONFIG_FILE } from "./read-config.ts";
import { parseToml } from "./toml.ts";

function findProblem({ command, upstream, sandbox }: JudgeConfig): string | undefined {
  if (!command && !upstream) {
    return 'a judge needs a `command`, or an `upstream` that serves its model, such as `upstream = "anthropic"`.';
  }
  return checkPlaceholders("command", command ?? [], JUDGE_PLACEHOLDERS) ?? findImageConflict(sandbox);
}

export async function readJudgeConfig(path: string): Promise<{ config: JudgeConfig; text: string }> {
  const text = await readTextFile(path, CONFIG_FILE);
  const written = parseToml(text, path);
  const config = parseOrThrow(judgeConfigSchema, written, (issue) => `${path}: ${describeIssue(issue)}`);
  const problem = findProblem(config);
  if (problem) throw new UserError(`${path}: ${problem}`);
  return { config, text };
}
