import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readProvenance } from "./provenance.ts";

function repository() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "provenance-test-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const git = (...args: string[]) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd: root })
      .toString()
      .trim();
  const folder = join(root, "triage");
  mkdirSync(join(folder, "runs"), { recursive: true });
  const write = (path: string, text = "x") => writeFileSync(join(folder, path), text);
  write("app.py");
  git("init", "--quiet", "--initial-branch=main");
  git("add", ".");
  git("commit", "--quiet", "--message=first");
  const read = (env = {}, flags = {}) =>
    readProvenance(folder, [folder, join(folder, "app.py"), join(folder, "new.py")], flags, env);
  return { folder, git, write, read, commit: git("rev-parse", "HEAD") };
}

test("a tree is dirty if a tracked file changed, or if the run uses an untracked one", async () => {
  const { git, write, read, commit } = repository();
  write("runs/summary.json");
  expect(await read()).toMatchObject({ name: "triage", branch: "main", commit, dirty: false });
  write("app.py", "changed");
  expect((await read()).dirty).toBe(true);
  git("checkout", "--quiet", ".");
  write("new.py");
  expect((await read()).dirty).toBe(true);
});

test("a detached checkout takes its branch from the CI job, unless the job checked out another", async () => {
  const { folder, git, write, read, commit: base } = repository();
  git("checkout", "--quiet", "--detach");
  git("commit", "--quiet", "--allow-empty", "--message=merge");
  const commit = git("rev-parse", "HEAD");
  const github = {
    GITHUB_SHA: commit,
    GITHUB_HEAD_REF: "fix/x",
    GITHUB_REF_NAME: "7/merge",
    GITHUB_ACTOR: "a",
  };
  const side = (label: string, id: number) => ({ sha: "0", label, repo: { id } });
  write(
    "runs/event",
    JSON.stringify({ pull_request: { head: side("fork:main", 2), base: side("us:main", 1) } }),
  );
  const fork = { ...github, GITHUB_HEAD_REF: "main", GITHUB_EVENT_PATH: join(folder, "runs/event") };

  expect(await read(github)).toMatchObject({ branch: "fix/x", commit, actor: "a" });
  for (const [env, branch] of [
    [{}, null],
    [fork, "fork:main"],
    [{ ...github, GITHUB_HEAD_REF: "", GITHUB_REF_NAME: "v1", GITHUB_REF_TYPE: "tag" }, null],
    [{ CI_COMMIT_SHA: commit, CI_COMMIT_BRANCH: "dev" }, "dev"],
  ] as const) {
    expect((await read(env)).branch).toBe(branch);
  }
  expect((await read(github, { branch: "given" })).branch).toBe("given");
  git("checkout", "--quiet", base);
  expect(await read(github)).toMatchObject({ branch: "main", commit: base });
  git("branch", "also");
  expect((await read(github)).branch).toBe(null);
});

test("a folder outside any repository has only a name", async () => {
  const { folder, read } = repository();
  rmSync(join(folder, "../.git"), { recursive: true });
  expect(await read({}, { name: "given" })).toMatchObject({ name: "given", commit: null, dirty: null });
});
