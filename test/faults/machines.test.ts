import { execFile } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { CHECKOUT, engineObjectsOf } from "../support/cli.ts";
import { evalFolder, range, shellEval } from "../support/eval-folder.ts";
import {
  HOST_WORKER,
  delivered,
  expectEachPassedOnce,
  gatedEval,
  logOf,
  numbers,
  ready,
  sharedFarm,
  until,
  untilRunning,
} from "../support/shared-farm.ts";

/** Runs a command with a small disk of its own at `folder`. */
function smallDisk(folder: string) {
  mkdirSync(folder, { recursive: true });
  return ["unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"`, folder];
}

function fill(pid: number, folder: string) {
  const ballast = `/proc/${pid}/root${folder}/ballast`;
  expect(() => writeFileSync(ballast, Buffer.alloc(9 * 2 ** 20))).toThrow("ENOSPC");
  return () => rmSync(ballast);
}

test("an engine restart uses up no attempt's retries, and leaves no sandbox", async () => {
  const own = join(evalFolder().root, "engines");
  const engines = (action: string) =>
    promisify(execFile)("bash", [join(CHECKOUT, "scripts/engines.sh"), action, own]);
  onTestFinished(() => engines("stop"));
  await engines("start");
  const DOCKER_HOST = `unix://${own}/docker.sock`;
  const farm = await sharedFarm({ DOCKER_HOST });
  const folder = gatedEval(8, 2);
  const worker = await farm.addWorker(...folder.workerFlags, "--driver", "docker");
  const running = farm.sweep(folder);
  await until(() => expect(delivered(worker)).toHaveLength(2));
  await untilRunning(folder, 2);

  await engines("restart");
  folder.open();

  expect(await running.ended).toMatchObject({ code: 0 });
  expectEachPassedOnce(folder, 8);
  expect(logOf(worker).map(({ msg }) => msg)).toEqual(
    expect.arrayContaining(["taking no jobs", "taking jobs again"]),
  );
  await until(() => expect(engineObjectsOf(worker.pid, DOCKER_HOST).containers).toEqual([]));
});

test("a coordinator's full disk stops the run with the fix in its message, and pending results wait for space", async () => {
  const farm = await sharedFarm({}, { through: smallDisk });
  const folder = gatedEval(8, 4);
  const worker = await farm.addWorker(...folder.workerFlags, "--concurrency", "1");
  const running = farm.sweep(folder);
  await until(() => expect(delivered(worker)).toHaveLength(4));
  await untilRunning(folder, 1);

  const free = fill(farm.coordinator.pid, farm.home.path("store"));
  folder.open();
  expect(await running.ended).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/disk is full\. Free some space.*--resume/),
  });
  expect(await farm.metrics()).toMatchObject({ store_free_bytes: 0 });
  free();
  await until(() => expect(delivered(worker).length).toBeGreaterThan(4));

  expect((await farm.command(folder, ["sweep", "eval.toml", "--output", "out", "--resume"])).code).toBe(0);
  expectEachPassedOnce(folder, 8);
  await until(() => expect(delivered(worker).map(({ item }) => item)).toEqual(range(8)));
});

test("a worker's full disk turns no attempt into an error", async () => {
  const farm = await sharedFarm();
  const TMPDIR = evalFolder().root;
  const worker = farm.startWorker(HOST_WORKER, { env: { TMPDIR }, through: smallDisk(TMPDIR) });
  await ready(worker);
  const free = fill(worker.pid, TMPDIR);
  const folder = shellEval("cat", numbers(6));
  const running = farm.sweep(folder);

  await until(() =>
    expect(logOf(worker)).toContainEqual(expect.objectContaining({ reason: "the disk is full" })),
  );
  free();
  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 6);
});
