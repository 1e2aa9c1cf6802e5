// The program of action.yml.
import { createHash, randomUUID } from "node:crypto";
import { appendFileSync, mkdtempSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { escapeMarkdown } from "@evalfarm/ui";
import { UserError, messageOf } from "@evalfarm/util";
import * as z from "zod";
import { baseCommit } from "./checkout.ts";
import { keepComment } from "./comment.ts";
import { type GateOutcome, type GateSettings, runGate } from "./gate.ts";

const sideSchema = z.object({ ref: z.string(), sha: z.string().regex(/^[\da-f]{40,64}$/) });
const eventSchema = z.object({
  pull_request: z.object({ number: z.int(), base: sideSchema, head: sideSchema }).optional(),
});

const variable = (name: string): string => process.env[name] ?? "";
const argumentsIn = (name: string): string[] =>
  variable(name)
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

const { pull_request: pull } = eventSchema.parse(
  JSON.parse(readFileSync(variable("GITHUB_EVENT_PATH"), "utf8")),
);
const [config, args] = [variable("GATE_CONFIG"), argumentsIn("GATE_ARGS")];
const configInRepository = relative(variable("GITHUB_WORKSPACE"), config);
// The repository is a part of it, since several may share a farm's project.
const gate = [variable("GITHUB_REPOSITORY"), configInRepository, args];
const key = createHash("sha256").update(JSON.stringify(gate)).digest("hex").slice(0, 12);

function settings(): GateSettings {
  const reuse = variable("GATE_REUSE");
  if (!["true", "false"].includes(reuse)) throw new UserError("The input reuse must be true or false.");
  const own = Object.entries(process.env).filter(([name]) => !name.startsWith("GATE_"));
  const farm = { EVALFARM_URL: variable("GATE_FARM"), EVALFARM_TOKEN: variable("GATE_FARM_TOKEN") };
  return {
    cli: join(variable("GITHUB_ACTION_PATH"), "apps/cli/bin/evalfarm.js"),
    env: Object.fromEntries([...own, ...Object.entries(farm).filter(([, value]) => value)]),
    config,
    args,
    diffArgs: argumentsIn("GATE_DIFF_ARGS"),
    reuses: reuse === "true",
    key,
    outputs: mkdtempSync(join(variable("RUNNER_TEMP"), "evalfarm-gate-")),
  };
}

function annotate(level: "error" | "warning", text: string): void {
  console.log(`::${level}::${text.replace(/[%\r\n]/g, encodeURIComponent)}`);
}

/** The log quotes cases and outputs, which the runner must not take for its own commands. */
function outcomeOrProblem(): GateOutcome | string {
  const token = randomUUID();
  console.log(`::stop-commands::${token}`);
  try {
    const base = pull && { branch: pull.base.ref, commit: baseCommit(pull.base.sha, variable("GITHUB_SHA")) };
    return runGate(settings(), base);
  } catch (error) {
    return messageOf(error);
  } finally {
    console.log(`::${token}::`);
  }
}

const outcome = outcomeOrProblem();
const heading = escapeMarkdown(`Eval ${configInRepository}${pull ? `, against ${pull.base.ref}` : ""}`);
// A failure is written too, or an earlier pass would stay on the pull request.
const text =
  typeof outcome === "string" ? `The gate has no result: ${escapeMarkdown(outcome)}\n` : outcome.markdown;
const markdown = `**${heading}**${pull ? `, at ${pull.head.sha}` : ""}\n\n${text}`;
appendFileSync(variable("GITHUB_STEP_SUMMARY"), markdown);

const token = variable("GATE_GITHUB_TOKEN");
if (pull && token) {
  const thread = {
    api: variable("GITHUB_API_URL"),
    repository: variable("GITHUB_REPOSITORY"),
    pullRequest: pull.number,
    token,
  };
  await keepComment(thread, key, markdown).catch((error: unknown) =>
    annotate(
      "warning",
      `No comment was written: ${messageOf(error)}. It needs pull-requests: write, which a fork's token lacks. The job's summary has the same text.`,
    ),
  );
}

if (typeof outcome === "string") {
  annotate("error", outcome);
  process.exitCode = 2;
} else {
  appendFileSync(variable("GITHUB_OUTPUT"), `result=${outcome.result}\nreport=${outcome.report}\n`);
  if (outcome.result === "failed") annotate("error", "The eval is worse than on the base branch.");
  process.exitCode = outcome.result === "failed" ? 1 : 0;
}
