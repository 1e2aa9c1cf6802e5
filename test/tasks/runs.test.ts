import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { evalfarm } from "../support/cli.ts";
import { TEST_IMAGE } from "../support/engines.ts";
import { sharedFarm } from "../support/shared-farm.ts";
import { type TaskFiles, script, sweepTasks, taskToml, tasksFolder } from "../support/tasks.ts";

test("a matrix of agents resumes with more repeats, and not after a task has changed", async () => {
  const config = 'tasks = "tasks"\nagent = "{agent}"\n[matrix]\nagent = ["nop", "oracle"]\n';
  const folder = tasksFolder({ only: {} }, { "eval.toml": config });
  await sweepTasks(folder, null);
  const { output } = await sweepTasks(folder, null, ["--resume", "--repeats", "2"]);
  expect(folder.json(`${output}/summary.json`).variants).toMatchObject([{ failed: 2 }, { passed: 2 }]);

  folder.write("tasks/only/tests/test.sh", script("echo 1 > /logs/verifier/reward.txt"));
  expect(await sweepTasks(folder, null, ["--resume", "--repeats", "2"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Cannot resume"),
  });
});

test("a shared farm runs tasks only on a worker whose operator allows root", async () => {
  const [farm, folder] = [await sharedFarm(), tasksFolder({ only: {} })];
  const addWorker = (name: string, root: boolean) => {
    folder.write(name, `[sandbox]\nimages = ["${TEST_IMAGE}"]\n${root ? "root = true" : ""}`);
    return farm.addWorker("--driver", "docker", "--operator-config", folder.path(name));
  };
  const sweep = (output: string) =>
    farm.command(folder, ["sweep", "tasks", "--agent", "oracle", "--output", output]);

  await addWorker("default.toml", false);
  expect(await sweep("refused")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("set root = true"),
  });
  await addWorker("root.toml", true);
  expect((await sweep("out")).code).toBe(0);
  expect(folder.rows()).toMatchObject([{ status: "passed" }]);
});

test.each<[string, TaskFiles]>([
  ["`gpus`", { "task.toml": taskToml("", "gpus = 1") }],
  ['os = "windows"', { "task.toml": taskToml("", 'os = "windows"') }],
  ["a heredoc", { "task.toml": "", "environment/Dockerfile": "FROM a\nRUN <<END\ntrue\nEND\n" }],
  ["reads the variable HOME", { "task.toml": taskToml("", 'env = { MINE = "${HOME}" }') }],
  ["has no tests/test.sh", { "tests/test.sh": null }],
  ["has no solution/solve.sh", { "solution/solve.sh": null }],
  ["neither environment/Dockerfile nor docker_image", { "task.toml": "" }],
  ["Windows line ends", { "tests/test.sh": "#!/bin/bash\r\ntrue\r\n" }],
  ["agent.timeout_sec", { "task.toml": taskToml('[agent]\ntimeout_sec = "soon"') }],
])("a task is refused before anything runs: %s", async (message, files) => {
  const { code, stderr } = await sweepTasks(tasksFolder({ sound: {}, flawed: files }), "oracle", [
    "--dry-run",
  ]);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(message) });
  expect(stderr).toContain("flawed");
});

test("every refused task is named at once", async () => {
  const folder = tasksFolder({
    a: { "tests/test.sh": null },
    b: {},
    c: { "task.toml": taskToml("", "gpus = 1") },
  });
  const { stderr } = await sweepTasks(folder, "nop", ["--dry-run"]);
  expect(stderr).toMatch(/"a" has no tests.*\n.*"c" asks for `gpus`.*\n.*exclude_cases = \["a","c"\]/);
});

test("a link does not give a task the user's files", async () => {
  const folder = tasksFolder({ only: { "solution/solve.sh": null } }, { "private/solve.sh": "" });
  symlinkSync(folder.path("private"), folder.path("tasks/only/solution"));
  const { stderr } = await evalfarm(["sweep", "tasks", "--agent", "nop", "--dry-run"], { cwd: folder.root });
  expect(stderr).toContain("leads out of its task");
});
