import { chownSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { evalfarm, launch, runArgs } from "./support/cli.ts";
import { evalFolder, shellEval } from "./support/eval-folder.ts";
import { until } from "./support/until.ts";

async function start(XDG_CACHE_HOME: string) {
  const result = await evalfarm(["--version"], { env: { XDG_CACHE_HOME }, through: ["env"] });
  expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(/^\d/), stderr: "" });
}

test("the code cache is written once, and again if it is damaged", async () => {
  const folder = evalFolder();
  const file = folder.path("evalfarm/help.v8");
  await start(folder.root);
  const { mtimeMs } = statSync(file);
  await start(folder.root);
  expect(statSync(file).mtimeMs).toBe(mtimeMs);

  const damaged = readFileSync(file).fill(0, 100_000, 200_000);
  writeFileSync(file, damaged);
  await start(folder.root);
  expect(readFileSync(file).equals(damaged)).toBe(false);
});

test("a long run writes it while it runs", async () => {
  const folder = shellEval("sleep 200", [{ input: "a", expected: "a" }]);
  const env = { XDG_CACHE_HOME: folder.root };
  const running = launch(runArgs("sweep", []), { cwd: folder.root, env, through: ["env"] });
  await until(() => expect(existsSync(folder.path("evalfarm/sweep.v8"))).toBe(true));
  running.signalGroup("SIGINT");
  expect((await running.ended).code).toBe(130);
});

test("none is kept in another user's folder", async () => {
  const folder = evalFolder();
  const isRoot = process.geteuid!() === 0;
  if (isRoot) chownSync(folder.root, 65534, 65534);
  const others = isRoot ? folder.root : "/tmp";
  await start(others);
  expect(existsSync(`${others}/evalfarm/help.v8`)).toBe(false);
});
