import { type JudgeConfig, JUDGE_PLACEHOLDERS, judgeConfigSchema, placeholdersIn } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { describeIssue, parseOrThrow, suggestKey } from "../schema-problems.ts";
import { readTextFile } from "../text-file.ts";
import { findImageConflict } from "./conflicts.ts";
import { CONFIG_FILE } from "./read-config.ts";
import { parseToml } from "./toml.ts";

function findProblem({ command, upstream, sandbox }: JudgeConfig): string | undefined {
  if (!command && !upstream) {
    return 'a judge needs a `command`, or an `upstream` that serves its model, such as `upstream = "anthropic"`.';
  }
  const valid = JUDGE_PLACEHOLDERS;
  const unknown = [...placeholdersIn(command ?? [])].find((name) => !valid.includes(name));
  if (unknown === undefined) return findImageConflict(sandbox);
  return `\`command\` has the unknown placeholder {${unknown}}. Use one of ${valid.map((name) => `{${name}}`).join(", ")}, or write {{ for a plain brace.`;
}

export async function readJudgeConfig(path: string): Promise<{ config: JudgeConfig; text: string }> {
  const refusal = (problem: string): UserError => new UserError(`${path}: ${problem}`);
  const text = await readTextFile(path, CONFIG_FILE);
  const { shape } = judgeConfigSchema;
  const config = parseOrThrow(judgeConfigSchema, parseToml(text, path), (issue) => {
    if (issue.code !== "unrecognized_keys") return refusal(describeIssue(issue));
    const [key = ""] = issue.keys;
    const known = Object.keys(issue.path.length === 0 ? shape : shape.sandbox.unwrap().shape);
    return refusal(
      `unknown key \`${key}\`${issue.path.length === 0 ? "" : " in [sandbox]"}. ${suggestKey(key, known)}`,
    );
  });
  const problem = findProblem(config);
  if (problem) throw refusal(problem);
  return { config, text };
}
