// The same eval in each tool's own form. A peer that is given a concurrency also drops the work that it can do without.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { PROMPTFOO, promptfooEnv } from "../../test/support/promptfoo.ts";
import { COMMAND, run } from "../targets/sweep.ts";
import type { Command } from "./measure.ts";
import { MODEL, type Question } from "./mock.ts";

const INSPECT = resolve("node_modules/.cache/evalfarm/inspect");
const INSTRUCTION = "Answer in two words.";

interface Setup {
  folder: string;
  url: string;
  questions: readonly Question[];
  concurrency: number | undefined;
}

interface Prepared {
  command: Command;
  countPasses: (printed: string) => number | Promise<number>;
}

function write(folder: string, files: Record<string, string | readonly object[]>): void {
  for (const [name, content] of Object.entries(files)) {
    const text = typeof content === "string" ? content : content.map((row) => JSON.stringify(row)).join("\n");
    writeFileSync(join(folder, name), text);
  }
}

/** None of the user's keys or settings reaches a tool. */
function envFor({ folder, url }: Setup): NodeJS.ProcessEnv {
  const { PATH, TMPDIR } = process.env;
  return { PATH, TMPDIR, HOME: folder, NO_COLOR: "1", OPENAI_BASE_URL: url, OPENAI_API_KEY: "dummy" };
}

function evalfarm(setup: Setup): Prepared {
  const { folder, questions } = setup;
  write(folder, {
    "eval.toml": `cases = "cases.jsonl"\nrepeats = 1\nrun = { model = "${MODEL}", upstream = "openai", user = "prompt.md" }`,
    "prompt.md": `${INSTRUCTION} {input}`,
    "cases.jsonl": questions.map(({ question, answer }) => ({ input: question, expected: answer })),
  });
  const args = [resolve(COMMAND), "sweep", "eval.toml", "--output", "out"];
  return {
    command: { program: process.execPath, args, cwd: folder, env: envFor(setup) },
    countPasses() {
      const { variants } = JSON.parse(readFileSync(join(folder, "out/summary.json"), "utf8")) as {
        variants: [{ statuses: { passed?: number } }];
      };
      return variants[0].statuses.passed ?? 0;
    },
  };
}

function promptfoo(setup: Setup): Prepared {
  const { folder, url, questions, concurrency } = setup;
  write(folder, {
    "promptfooconfig.json": JSON.stringify({
      prompts: [`${INSTRUCTION} {{question}}`],
      providers: [`openai:chat:${MODEL}`],
      tests: "file://tests.jsonl",
    }),
    "tests.jsonl": questions.map(({ question, answer }) => ({
      vars: { question },
      assert: [{ type: "equals", value: answer }],
    })),
  });
  const tuned = concurrency
    ? ["-j", String(concurrency), "--no-cache", "--no-write", "--no-table", "--no-progress-bar"]
    : [];
  const env = { ...envFor(setup), ...promptfooEnv(folder, url) };
  return {
    command: { program: process.execPath, args: [PROMPTFOO, "eval", ...tuned], cwd: folder, env },
    countPasses: (printed) => Number(/([\d,]+) passed/.exec(printed)?.[1]?.replaceAll(",", "")),
  };
}

const INSPECT_TASK = `from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate, prompt_template

@task
def tickets():
    solver = [prompt_template("${INSTRUCTION} {prompt}"), generate()]
    return Task(dataset=json_dataset("samples.jsonl"), solver=solver, scorer=match("exact"))
`;

function inspect(setup: Setup): Prepared {
  const { folder, questions, concurrency } = setup;
  write(folder, {
    "task.py": INSPECT_TASK,
    "samples.jsonl": questions.map(({ question, answer }) => ({ input: question, target: answer })),
  });
  const tuned = concurrency
    ? ["--max-connections", String(concurrency), "--display", "none", "--no-log-realtime"]
    : [];
  const [program, module] = ["/usr/bin/python3", ["-m", "inspect_ai"]];
  const args = [...module, "eval", "task.py", "--model", `openai-api/openai/${MODEL}`, ...tuned];
  const options = { cwd: folder, env: { ...envFor(setup), PYTHONPATH: INSPECT } };
  return {
    command: { program, args, ...options },
    async countPasses() {
      const log = join(
        "logs",
        readdirSync(join(folder, "logs")).find((name) => name.endsWith(".eval")) ?? "",
      );
      const { stdout } = await run(program, [...module, "log", "dump", "--header-only", log], options);
      const { results } = JSON.parse(stdout) as {
        results: { completed_samples: number; scores: [{ metrics: { accuracy: { value: number } } }] };
      };
      return Math.round(results.completed_samples * results.scores[0].metrics.accuracy.value);
    },
  };
}

export const TOOLS = { evalfarm, promptfoo, inspect };
