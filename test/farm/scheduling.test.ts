import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { NOTHING_LEFT } from "../support/cli.ts";
import { BLIND_ENGINE, TEST_IMAGE } from "../support/engines.ts";
import { evalFolder, shellEval } from "../support/eval-folder.ts";
import {
  HOST_WORKER,
  appsOf,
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

function operator(text: string) {
  return ["--operator-config", evalFolder({ "operator.toml": text }).path("operator.toml")];
}

test("20 attempts behind another user's 100,000 start with the next free slots, and get half of them", async () => {
  const farm = await sharedFarm();
  const [large, small] = [gatedEval(1000, 0, "repeats = 100"), gatedEval(20)];
  const worker = await farm.addWorker(...large.workerFlags, ...small.workerFlags, "--concurrency", "4");
  const tokenOf = async (name: string) =>
    (await farm.api("/tokens", { name, role: "member", projects: [name] })).secret;
  const id = await farm.detach(large, "sweep", await tokenOf("first"));
  await untilRunning(large, 4);
  expect((await farm.api(`/runs/${id}`)).progress.total).toBe(100_000);
  const running = farm.sweep(small, await tokenOf("second"));
  await until(() => expect(running.printed.stderr).toContain("Image:"));
  await until(async () => expect((await farm.metrics())['queue_depth{kind="run"}']).toBe(2048 - 4 + 20));

  for (const freed of [1, 2]) {
    large.open(freed - 1);
    await untilRunning(small, freed);
    expect(appsOf(large)).toHaveLength(4 - freed);
  }
  large.open(2);
  await until(() => expect(delivered(worker)).toHaveLength(3));
  await untilRunning(large, 2);
  small.open();
  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(small, 20);
  await untilRunning(large, 4);
});

test("a job goes only to a worker that has what it needs, and a run that none can take lists each worker's missing capability", async () => {
  const farm = await sharedFarm();
  const data = evalFolder({ "public/a": "", "private/key": "dummy" });
  const plain = await farm.addWorker(
    ...HOST_WORKER,
    "--allow-mount",
    data.path("public"),
    ...operator('[ceilings]\nmemory = "4g"\ntimeout_seconds = 100'),
  );
  const offer = `[sandbox]\ndefault_image = "${TEST_IMAGE}"\nimages = []\n[upstreams.lab]\napi = "openai"\nbase_url = "${farm.url}"`;
  const docker = farm.startWorker(["--driver", "docker", ...operator(offer)], {
    env: { DOCKER_HOST: BLIND_ENGINE },
  });
  await ready(docker);
  const run = async (sandbox: string, cases: object[] = numbers(2)) => {
    const folder = shellEval("cat", cases, `[sandbox]\n${sandbox}`);
    const { code, stderr } = await farm.sweep(folder).ended;
    expect(existsSync(folder.path("out"))).toBe(code === 0);
    return code === 0 ? [plain, docker].map((worker) => delivered(worker).length) : stderr;
  };

  expect(await run('image = "host"')).toEqual([2, 0]);
  expect(await run(`mounts = ["${data.path("public")}"]`)).toEqual([4, 0]);
  expect(await run('driver = "docker"')).toEqual([4, 2]);
  expect(await run('upstreams = ["lab"]')).toEqual([4, 4]);
  expect(await run('memory = "8g"')).toEqual([4, 6]);
  expect(await run("", [{ input: "a", expected: "a", timeout_seconds: 101 }])).toEqual([4, 7]);
  expect([plain, docker].flatMap(logOf).filter(({ msg }) => msg === "job failed")).toEqual([]);

  expect(await run(`mounts = ["${data.path("public/../private")}"]`)).toMatch(
    /None of the 2 workers[^]*private as a mount/,
  );
  expect(await run('image = "other"')).toMatch(/bubblewrap runs only[^]*does not offer the image other/);
  expect(await run('image = "host"\nmemory = "8g"')).toMatch(
    /memory = 8 GiB.*at most 4 GiB[^]*--allow-host-image/,
  );
  expect(await run("reserve_cpus = 999")).toMatch(/reserves more than the worker's/);
});

test("the operator's weakest driver keeps a weaker worker out", async () => {
  const weakest = '[sandbox]\nweakest_driver = "docker"';
  const farm = await sharedFarm({}, { operator: weakest });
  expect(await farm.startWorker(HOST_WORKER).ended).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("weakest_driver"),
  });
});

test("a worker admits jobs by what they reserve, not by their caps", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(6, 0, "", 'memory = "2g"\nreserve_memory = "400m"');
  const worker = await farm.addWorker(
    ...folder.workerFlags,
    "--concurrency",
    "6",
    ...operator('[worker]\nmemory = "1300m"'),
  );
  const running = farm.sweep(folder);
  await untilRunning(folder, 3);
  await until(async () =>
    expect(await farm.metrics()).toMatchObject({
      jobs_running: 3,
      'queue_depth{kind="run"}': 3,
      jobs_unplaceable: 0,
    }),
  );
  folder.open();
  expect([(await running.ended).code, delivered(worker).length]).toEqual([0, 6]);
});

test("SIGTERM drains a worker: it finishes what it has, takes no more, and the run says what it waits for", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(6);
  const first = await farm.addWorker(...folder.workerFlags);
  const running = farm.sweep(folder);
  await untilRunning(folder, 2);
  first.signalGroup("SIGTERM");
  await until(() => expect(running.printed.stderr).toMatch(/The run waits.*draining/));
  folder.open(0);
  folder.open(1);
  expect([(await first.ended).code, first.leftovers(), delivered(first).length]).toEqual([
    0,
    NOTHING_LEFT,
    2,
  ]);

  const hasty = await farm.addWorker(...folder.workerFlags, "--drain-seconds", "0");
  await untilRunning(folder, 2);
  hasty.signalGroup("SIGTERM");
  expect([(await hasty.ended).code, hasty.leftovers(), delivered(hasty)]).toEqual([0, NOTHING_LEFT, []]);
  await farm.addWorker(...HOST_WORKER);
  await until(() => expect(running.printed.stderr).toMatch(/The run waits.*gate as a mount/));
  expect(await farm.metrics()).toMatchObject({
    jobs_unplaceable: 4,
    // The first worker's job that was prefetched, and the two that the second worker interrupted.
    'job_retries_total{cause="returned"}': expect.toSatisfy((count) => count >= 3),
  });

  folder.open();
  await farm.addWorker(...folder.workerFlags);
  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 6);
});

test("a resume goes to a worker with the run's own image, and one that none can take leaves the run as it was", async () => {
  const farm = await sharedFarm();
  const folder = shellEval("cat", numbers(2));
  const first = await farm.addWorker(...HOST_WORKER);
  const id = await farm.detach(folder);
  await farm.command(folder, ["runs", "watch", id]);
  first.signalGroup("SIGINT");
  await first.ended;

  await ready(
    farm.startWorker(["--driver", "docker", ...operator(`[sandbox]\ndefault_image = "${TEST_IMAGE}"`)]),
  );
  expect(await farm.command(folder, ["runs", "resume", id])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Cannot resume in the image host"),
  });
  expect((await farm.api("/runs")).runs).toMatchObject([{ status: "complete" }]);
  await farm.addWorker(...HOST_WORKER);
  expect((await farm.command(folder, ["runs", "resume", id])).code).toBe(0);
});

test.for(["bubblewrap", "docker"])(
  "%s: a prefetched job runs nothing until it has a slot, and a drain returns it",
  async (driver) => {
    const farm = await sharedFarm();
    const folder = gatedEval(6, 0, "", 'image = "host"');
    const worker = await farm.addWorker(...folder.workerFlags, "--driver", driver);
    const running = farm.sweep(folder);
    await untilRunning(folder, 2);
    await until(async () => expect(await farm.metrics()).toMatchObject({ jobs_running: 3 }));
    expect(appsOf(folder)).toHaveLength(2);

    worker.signalGroup("SIGTERM");
    await until(async () => expect(await farm.metrics()).toMatchObject({ jobs_running: 2 }));
    folder.open();
    await worker.ended;
    expect(delivered(worker)).toHaveLength(2);

    await farm.addWorker(...folder.workerFlags, "--driver", driver);
    expect((await running.ended).code).toBe(0);
    expectEachPassedOnce(folder, 6);
  },
);
