import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { CHECKOUT, launch } from "../support/cli.ts";
import { evalFolder, jsonl } from "../support/eval-folder.ts";
import { numbers } from "../support/shared-farm.ts";

const workflow = parse(readFileSync(join(CHECKOUT, "examples/github-actions/eval-gate.yml"), "utf8"));

test("the GitHub Actions recipe fails a pull request that breaks cases, and leaves the summary that it posts", async () => {
  const runner = evalFolder({
    "project/evals/eval.toml": `workspace = "workspace"\ncases = "cases.jsonl"\nrun = ["sh", "app.sh"]\nrepeats = 1\n[sandbox]\ndriver = "bubblewrap"`,
    "project/evals/cases.jsonl": jsonl(numbers(2)),
    "project/evals/workspace/app.sh": "[ -e added ] || cat",
  });
  const inProject = (script: string) =>
    execFileSync("sh", ["-ec", `alias git='git -c user.name=t -c user.email=t@example.com'\n${script}`], {
      cwd: runner.path("project"),
    });
  inProject(`git init -qb main; git add .; git commit -qm base
    git switch -qc change; touch evals/workspace/added; git add .; git commit -qm change
    git switch -q main; git merge -q --no-ff -m merge change`);
  const { steps, defaults } = workflow.jobs.gate;
  const stepNamed = (name: string) => ({
    ...defaults.run,
    ...steps.find((step: { name?: string }) => step.name === name),
  });
  const run = (name: string) =>
    launch([], {
      through: ["bash", "-eo", "pipefail", "-c", stepNamed(name).run],
      cwd: runner.path(stepNamed(name)["working-directory"]),
      env: {
        ...workflow.env,
        // As GitHub gives a secret that is not set.
        ANTHROPIC_API_KEY: "",
        PATH: `${join(CHECKOUT, "node_modules/.bin")}:${process.env.PATH}`,
        GITHUB_STEP_SUMMARY: runner.path("step-summary.md"),
      },
    }).ended;

  expect(await run("Sweep both versions")).toMatchObject({ code: 0 });
  expect(await run("Gate")).toMatchObject({ code: 1 });

  const post = stepNamed("Post the summary");
  const summary = runner.read(join(post["working-directory"], /--body-file (\S+)/.exec(post.run)![1]!));
  expect(summary).toMatch(/^# current against baseline\n\nThe gate fails[^]*\| regressed \| 0 \|/);
  expect(runner.read("step-summary.md")).toContain(summary);
});
