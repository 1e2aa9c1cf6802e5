import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { NOTHING_LEFT, engineObjectsOf, verify } from "../support/cli.ts";
import { SIX_LINES, triageExample } from "../support/climbs.ts";
import { ENGINE, TEST_IMAGE } from "../support/engines.ts";
import {
  HOST_WORKER,
  appsOf,
  delivered,
  expectEachPassedOnce,
  gatedEval,
  logOf,
  sharedFarm,
  startRedis,
  until,
  untilRunning,
} from "../support/shared-farm.ts";

const docker = (...args: string[]) =>
  execFileSync("docker", ["--host", ENGINE, ...args], { encoding: "utf8" }).trim();

test("a killed worker's four sandboxes are reaped, another's container stays, and each attempt has one result", async () => {
  const bystander = docker("run", "--detach", "--network", "none", TEST_IMAGE, "sleep", "600");
  onTestFinished(() => void docker("rm", "--force", bystander));
  const farm = await sharedFarm();
  const folder = gatedEval(6);
  const flags = [...folder.workerFlags, "--driver", "docker", "--concurrency", "4"];
  const doomed = await farm.addWorker(...flags);
  const running = farm.sweep(folder);
  await untilRunning(folder, 4);
  const heir = await farm.addWorker(...flags);

  doomed.signalGroup("SIGKILL");
  await until(() => expect(engineObjectsOf(doomed.pid)).toEqual({ containers: [], volumes: [] }));
  folder.open();

  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 6);
  expect([delivered(heir).length, appsOf(folder)]).toEqual([6, []]);
  expect(docker("inspect", "--format", "{{.State.Running}}", bystander)).toBe("true");
});

test("a worker that is paused past its lease loses its jobs to another, and its late results do not count", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(3, 0);
  const paused = await farm.addWorker(...folder.workerFlags);
  const running = farm.sweep(folder);
  await untilRunning(folder, 2);
  process.kill(paused.pid, "SIGSTOP");
  const other = await farm.addWorker(...folder.workerFlags);
  folder.open(0);
  folder.open(1);
  await until(() => expect(delivered(other)).toHaveLength(2));

  process.kill(paused.pid, "SIGCONT");
  await until(async () =>
    expect(await farm.metrics()).toMatchObject({ 'workers{state="ready"}': 2, jobs_running: 1 }),
  );
  folder.open();

  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 3);
  expect(delivered(paused).filter(({ accepted }) => accepted)).toEqual([]);
  expect(await farm.metrics()).toMatchObject({ 'attempts_total{status="passed"}': 3 });
});

test("a coordinator killed at 40 of 100 results runs none of them again, nor the jobs that were running", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(100, 40);
  const worker = await farm.addWorker(...folder.workerFlags, "--concurrency", "4");
  const running = farm.sweep(folder);
  await until(() => expect(delivered(worker)).toHaveLength(40));
  await untilRunning(folder, 4);
  const underWay = appsOf(folder);

  await farm.restartCoordinator();
  // Two more jobs are prefetched.
  await until(async () =>
    expect(await farm.metrics()).toMatchObject({ jobs_running: 6, 'queue_depth{kind="run"}': 54 }),
  );
  expect(appsOf(folder)).toEqual(underWay);
  folder.open();

  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 100);
  await until(() => expect(delivered(worker).map(({ accepted }) => accepted)).toEqual(Array(100).fill(true)));
});

test("Redis killed with jobs in flight, and then flushed, loses nothing and runs nothing twice", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(8);
  const worker = await farm.addWorker(...folder.workerFlags);
  const running = farm.sweep(folder);
  const redis = (...args: string[]) =>
    execFileSync("redis-cli", ["-s", farm.redis, ...args], { encoding: "utf8" });
  await untilRunning(folder, 2);

  // With Redis paused, the worker cannot pull the jobs that are waiting there when it dies.
  redis("client", "pause", "60000", "write");
  folder.open(0);
  folder.open(1);
  await until(async () =>
    expect(await farm.metrics()).toMatchObject({ 'attempts_total{status="passed"}': 2 }),
  );
  await farm.redisServer.kill();
  await until(() => expect(running.printed.stderr).toContain("cannot reach Redis"));
  await startRedis(farm.redis);
  await untilRunning(folder, 2);

  redis("flushall");
  folder.open();
  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 8);
  await until(() => expect(delivered(worker).map(({ accepted }) => accepted)).toEqual(Array(8).fill(true)));
});

test("a climb whose coordinator is killed at each step gives the verdicts of an undisturbed one", async () => {
  const farm = await sharedFarm();
  const worker = await farm.addWorker(...HOST_WORKER);
  const folder = triageExample();
  // Slow enough that each kill falls inside the step that it is meant for.
  folder.replace("eval.toml", "propose = [", 'propose = ["sh", "-c", "sleep 1; exec \\"$@\\"", "sh", ');
  const running = farm.start(folder, ["hillclimb-run", "eval.toml", "--output", "out"]);
  const results = () =>
    logOf(worker).filter(({ msg, kind }) => msg === "result delivered" && kind !== "prepare");

  const killedAt: number[] = [];
  for (let step = 0; step < 5; step++) {
    await until(() =>
      expect(running.printed.stdout.split("\n").length > step && results().length > 0).toBe(true),
    );
    await sleep(100 * step);
    killedAt.push(running.printed.stdout.split("\n").length);
    await farm.restartCoordinator();
  }

  expect(await running.ended).toMatchObject({ code: 0, stdout: SIX_LINES });
  expect(killedAt.at(-1)).toBeLessThanOrEqual(6);
  expect(
    new Set(
      results().map(
        ({ kind, measurement, version, repeat }) => `${kind} ${measurement} ${version} ${repeat}`,
      ),
    ).size,
  ).toBe(results().length);
  expect((await verify(folder)).code).toBe(0);
  worker.signalGroup("SIGTERM");
  await worker.ended;
  expect(worker.leftovers()).toEqual(NOTHING_LEFT);
});

test("a timeout caused by a paused worker does not count against the app", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(1);
  folder.replace("eval.toml", "timeout_seconds = 170", "timeout_seconds = 4");
  folder.write("workspace/app.sh", `${folder.read("workspace/app.sh")}; seq 200000 >&2`);
  const worker = await farm.addWorker(...folder.workerFlags);
  const running = farm.sweep(folder);
  await untilRunning(folder, 1);
  process.kill(worker.pid, "SIGSTOP");
  folder.open();
  await sleep(5000);
  process.kill(worker.pid, "SIGCONT");
  await running.ended;
  expectEachPassedOnce(folder, 1);
});
