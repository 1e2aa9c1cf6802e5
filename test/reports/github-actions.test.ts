import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { type IncomingMessage, type ServerResponse, createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { CHECKOUT, launch } from "../support/cli.ts";
import { evalFolder, jsonl, range } from "../support/eval-folder.ts";
import { ADMIN_TOKEN, HOST_WORKER, sharedFarm } from "../support/shared-farm.ts";

const action = parse(readFileSync(join(CHECKOUT, "action.yml"), "utf8"));
const CONFIG = "evals/$(touch pwned) @all.toml";
const CASE = "::warning::@team [x](http://example.com) <img>";

/** The parts of GitHub's API that a workflow's token uses. The first page of comments is other people's. */
async function mockGitHub() {
  const comments = range(100).map((id) => ({
    id: id + 1,
    body: "",
    user: { login: "someone", type: "User" },
  }));
  const github = { url: "", comments, isReadOnly: false };
  async function answer(request: IncomingMessage, response: ServerResponse) {
    const { pathname, searchParams: query } = new URL(request.url!, "http://localhost");
    const send = (status: number, body: unknown = {}) => response.writeHead(status).end(JSON.stringify(body));
    const route = `${request.method} ${pathname.replace("/repos/us/app/issues", "")}`;
    if (request.headers.authorization !== "Bearer github-token") return send(401);
    if (route === "GET /7/comments") {
      const [size, page] = [Number(query.get("per_page")), Number(query.get("page"))];
      return send(200, comments.slice(size * (page - 1), size * page));
    }
    if (route === "GET /user" || github.isReadOnly) return send(403);
    const { body } = (await json(request)) as { body: string };
    const user = { login: "github-actions[bot]", type: "Bot" };
    if (route === "POST /7/comments") {
      return send(201, comments.push({ id: comments.length + 1, body, user }));
    }
    const edited = comments.find(({ id }) => route === `PATCH /comments/${id}`);
    return edited ? send(200, Object.assign(edited, { body })) : send(404);
  }
  const server = createServer((request, response) => void answer(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  github.url = `http://127.0.0.1:${(server.address() as { port: number }).port}`;
  return github;
}

/** A runner with a shallow, detached checkout of a pull request that breaks the app. */
async function pullRequest() {
  const github = await mockGitHub();
  const runner = evalFolder({
    [`origin/${CONFIG}`]: `workspace = "app"\ncases = "cases.jsonl"\nrun = ["sh", "app.sh"]\n[sandbox]\ndriver = "bubblewrap"`,
    "origin/evals/cases.jsonl": jsonl([CASE, "plain"].map((id) => ({ id, input: "a", expected: "a" }))),
    "origin/evals/app/app.sh": "[ -e added ] || cat",
  });
  const shell = (script: string) =>
    execFileSync("sh", ["-ec", `alias git='git -c user.name=t -c user.email=t@example.com'\n${script}`], {
      cwd: runner.root,
      encoding: "utf8",
    });
  const [base, head, merge] = shell(`cd origin; git init -qb main; git add .; git commit -qm base
    git switch -qc change; touch evals/app/added; git add .; git commit -qm change
    git switch -qc merged main; git merge -q --no-ff -m merge change; git rev-parse main change merged
    git clone -q --depth=1 "file://$PWD" ../project; cd ../project; git switch -q --detach`).split("\n");
  const sides = { base: { ref: "main", sha: base }, head: { ref: "change", sha: head } };
  runner.write("event.json", JSON.stringify({ pull_request: { number: 7, ...sides } }));
  // In place of the action's first step, which would install and build all over again.
  mkdirSync(runner.path("action"));
  symlinkSync(join(CHECKOUT, "apps"), runner.path("action/apps"));
  execFileSync("bash", [
    join(CHECKOUT, "scripts/build.sh"),
    "scripts/action/main.ts",
    runner.path("action/dist/action.js"),
  ]);
  runner.write("action/package.json", '{ "type": "module" }');

  function gate(given: Record<string, string> = {}) {
    const inputs = { config: CONFIG, args: "--repeats=1\n", "github-token": "github-token", ...given };
    const filled = (text: string) =>
      text.replace(/\$\{\{ inputs\.(\S+) \}\}/g, (_, name) => inputs[name] ?? action.inputs[name].default);
    const step = action.runs.steps.at(-1);
    return launch([], {
      through: ["bash", "-eo", "pipefail", "-c", filled(step.run)],
      cwd: runner.path("project"),
      env: {
        ...Object.fromEntries(Object.entries<string>(step.env).map(([name, text]) => [name, filled(text)])),
        GITHUB_ACTION_PATH: runner.path("action"),
        GITHUB_API_URL: github.url,
        GITHUB_EVENT_PATH: runner.path("event.json"),
        GITHUB_HEAD_REF: "change",
        GITHUB_OUTPUT: runner.path("outputs"),
        GITHUB_REPOSITORY: "us/app",
        GITHUB_SHA: merge,
        GITHUB_STEP_SUMMARY: runner.path("summary.md"),
        GITHUB_WORKSPACE: runner.path("project"),
        RUNNER_TEMP: runner.root,
      },
    }).ended;
  }
  return { runner, github, gate, shell, base, merge };
}

test("the action fails a pull request that breaks cases, and keeps one comment, in which text stays text", async () => {
  const { runner, github, gate, shell, merge } = await pullRequest();
  const { code, stdout, stderr } = await gate();
  expect(code, stdout + stderr).toBe(1);
  expect(stdout).toMatch(
    /^::stop-commands::(\S+)\n[^]*::warning::@team[^]*^::\1::\n::error::The eval is worse.*\n$/m,
  );
  expect(shell("cd project; git status --porcelain; git rev-parse HEAD")).toBe(`${merge}\n`);
  expect(runner.read("outputs")).toMatch(/^result=failed\nreport=.*diff\n$/);
  const { body } = github.comments[100];
  expect(body).toContain(runner.read("summary.md"));
  expect(body).toMatch(/The gate fails[^]*team \\\[x\\\]/);
  expect(body).not.toMatch(/@team|@all|[^\\]<img|http:\/\//);

  github.comments[0].body = body;
  expect((await gate({ reuse: "perhaps" })).code).toBe(2);
  expect(github.comments.slice(100)).toMatchObject([
    { body: expect.stringContaining("has no result: The input reuse") },
  ]);
  expect(github.comments[0].body).toBe(body);

  github.isReadOnly = true;
  expect((await gate({ config: "none.toml" })).stdout).toMatch(/::warning::No comment was written: .* 403 /);
});

test("on a farm, the action measures a base commit once, and can reuse its results", async () => {
  const [{ gate, shell, base, merge }, farm] = [await pullRequest(), await sharedFarm()];
  await farm.addWorker(...HOST_WORKER);
  const inputs = { farm: farm.url, "farm-token": ADMIN_TOKEN, reuse: "true" };
  expect((await gate(inputs)).code).toBe(1);
  shell("rm project/evals/app/added");
  const { code, stderr } = await gate(inputs);
  expect([code, stderr]).toEqual([0, expect.stringContaining("Reused 2 attempts")]);
  expect((await farm.api("/runs?name=evals")).runs).toMatchObject([
    { branch: "change", commit: merge, dirty: true, scores: [{ score: 1 }] },
    { branch: "change", commit: merge, dirty: false, scores: [{ score: 0 }] },
    { branch: "main", commit: base, dirty: false, scores: [{ score: 1 }] },
  ]);
  expect((await farm.api("/trend?name=evals&branch=change")).variants).toMatchObject([
    { points: [{ score: 0 }, { score: 1 }] },
  ]);
});
