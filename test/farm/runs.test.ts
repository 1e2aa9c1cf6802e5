import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { NOTHING_LEFT, climb, evalfarm, sweep, verify } from "../support/cli.ts";
import { SIX_LINES, triageExample } from "../support/climbs.ts";
import { type EvalFolder, shellEval } from "../support/eval-folder.ts";
import {
  HOST_WORKER,
  appsOf,
  delivered,
  expectEachPassedOnce,
  gatedEval,
  numbers,
  sharedFarm,
  until,
  untilRunning,
} from "../support/shared-farm.ts";

function filesBelow(root: string) {
  const names = existsSync(root) ? readdirSync(root, { recursive: true, encoding: "utf8" }) : [];
  return names.filter((name) => statSync(join(root, name)).isFile()).sort();
}

/**
 * A run folder's files, without the parts that differ between any two runs: the id, the times, and the hashes and
 * offsets that depend on them.
 */
function contentOf(folder: EvalFolder, name: string) {
  const files = filesBelow(folder.path(name)).filter((path) => !/^(\.evalfarm|run\.json)/.test(path));
  const steady = (path: string) =>
    folder
      .read(`${name}/${path}`)
      .replace(/(?<=gzip" id="[\w-]+">)[^<]+/g, (pack) => gunzipSync(Buffer.from(pack, "base64")).toString())
      .replace(/"(run(?:_id)?|(?:mean_)?duration_ms|median_ms|p95_ms|offset|bytes)": ?[^,}\n]+/g, "$1")
      .replace(path === "params.json" ? /[\da-f]{64}/g : /^$/, "");
  return Object.fromEntries(files.map((path) => [path, steady(path)]));
}

test("a sweep that two workers share gives the files that it gives locally", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(8, 0, 'repeats = 2\n[matrix]\nmodel = ["a", "b"]');
  folder.replace(
    "workspace/app.sh",
    "done; echo",
    "done; [ $(((n + EVALFARM_SEED) % 3)) = 0 ] && seq 5000 || echo",
  );
  const workers = await Promise.all(
    ["bubblewrap", "docker"].map((driver) => farm.addWorker(...folder.workerFlags, "--driver", driver)),
  );

  const running = farm.sweep(folder);
  await untilRunning(folder, 4);
  folder.open();
  expect((await running.ended).code).toBe(0);
  await sweep(folder, ["--output", "local"]);

  expect(contentOf(folder, "out")).toEqual(contentOf(folder, "local"));
  expect(new Set(folder.rows().map(({ status }) => status))).toEqual(new Set(["passed", "failed"]));
  expect(existsSync(folder.path("out/.evalfarm/store"))).toBe(false);
  for (const worker of workers) worker.signalGroup("SIGTERM");
  for (const worker of workers) {
    expect((await worker.ended).code).toBe(0);
    expect(worker.leftovers()).toEqual(NOTHING_LEFT);
    expect(delivered(worker).length).toBeGreaterThan(0);
  }
  expect(workers.flatMap(delivered).map((entry) => entry.accepted)).toEqual(Array(32).fill(true));
});

test("a detached climb, fetched and applied, gives the verdicts, files and workspace that it gives locally", async () => {
  const farm = await sharedFarm();
  await farm.addWorker(...HOST_WORKER);
  const [folder, local] = [triageExample(), triageExample()];
  const before = folder.read("workspace/rules.md");
  const id = await farm.detach(folder, "hillclimb-run");
  await climb(local);

  expect(await farm.command(folder, ["runs", "watch", id.slice(0, 6)])).toMatchObject({
    code: 0,
    stdout: SIX_LINES,
  });
  expect(folder.read("workspace/rules.md")).toBe(before);
  const { secret } = await farm.api("/tokens", { name: "reader", role: "viewer", projects: ["default"] });
  expect(
    await farm.command(folder, ["runs", "fetch", id, "--output", "out", "--apply"], secret),
  ).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--workspace"),
  });
  expect((await farm.command(folder, ["runs", "fetch", id, "--output", "out", "--apply"])).code).toBe(0);

  expect(folder.read("workspace/rules.md")).toBe(local.read("workspace/rules.md"));
  expect(contentOf(folder, "out")).toEqual(contentOf(local, "out"));
  expect((await farm.command(folder, ["runs", "fetch", id, "--output", "out", "--apply"])).code).toBe(0);
  expect((await verify(folder)).code).toBe(0);
});

test("cancel kills the sandboxes, a resume runs only the rest, and delete frees the blobs that no other run uses", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(6, 3);
  const worker = await farm.addWorker(...folder.workerFlags);
  const runs = (...args: string[]) => farm.command(folder, ["runs", ...args]);
  const id = await farm.detach(folder);
  await until(() => expect(delivered(worker)).toHaveLength(3));
  await untilRunning(folder, 2);
  const underWay = appsOf(folder);
  await runs("resume", id, "--budget-usd", "5", "--detach");
  expect([(await farm.api(`/runs/${id}/spec`)).spec.budget_usd, appsOf(folder)]).toEqual([5, underWay]);
  expect(await runs("delete", id)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Cancel it first"),
  });

  expect(await runs("cancel", id)).toMatchObject({ code: 0, stdout: `${id} is interrupted.\n` });
  await untilRunning(folder, 0);
  expect(JSON.parse((await runs("show", id, "--json")).stdout)).toMatchObject({
    status: "interrupted",
    user: "admin",
    sweep: { variants: [{ attempts: 3, passed: 3 }] },
  });
  folder.open();
  expect((await runs("resume", id)).code).toBe(0);
  expect(delivered(worker)).toHaveLength(6);

  const blobs = () => filesBelow(farm.home.path("store/blobs"));
  const ofFirst = blobs();
  folder.write("workspace/more.txt", "only the second run has this");
  const second = await farm.detach(folder);
  await runs("watch", second);
  expect(blobs().length).toBeGreaterThan(ofFirst.length);
  await runs("delete", second);
  expect(blobs()).toEqual(ofFirst);
  await runs("fetch", id, "--output", "out");
  expectEachPassedOnce(folder, 6);
  await runs("delete", id);
  expect([blobs(), JSON.parse((await runs("list", "--json")).stdout)]).toEqual([[], { runs: [] }]);
});

test("retention deletes a run that has ended, and never one that is running", async () => {
  const farm = await sharedFarm({}, { operator: "[coordinator]\nretention_days = 0.00002" });
  const [going, ending] = [gatedEval(1), shellEval("cat", numbers(1))];
  await farm.addWorker(...going.workerFlags);
  const id = await farm.detach(going);
  const kept = filesBelow(farm.home.path("store/blobs"));
  await farm.detach(ending);
  await until(async () => expect((await farm.api("/runs")).runs).toMatchObject([{ id, status: "running" }]));
  await until(() => expect(filesBelow(farm.home.path("store/blobs"))).toEqual(kept));
});

test("a backup of a live farm restores to one that finishes its run, and a damaged backup is refused", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(8, 4);
  const worker = await farm.addWorker(...folder.workerFlags);
  const store = (...args: string[]) => evalfarm(args, { cwd: farm.home.root });
  const { stdout } = await store("token", "create", "--store", "store", "--name", "member");
  const running = farm.sweep(folder, stdout.trim());
  await until(() => expect(delivered(worker)).toHaveLength(4));

  expect((await store("backup", "--store", "store", "--output", "backup")).stdout).toContain("1 run");
  expect((await store("restore", "backup", "--store", "store")).stderr).toContain("not empty");
  const backup = farm.home.path("backup");
  const through = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", backup, backup];
  expect(
    (await evalfarm(["restore", backup, "--store", "restored"], { cwd: farm.home.root, through })).code,
  ).toBe(0);
  await farm.restartCoordinator("SIGTERM", farm.home.path("restored"));
  folder.open();

  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 8);
  expect([delivered(worker).length, appsOf(folder)]).toEqual([8, []]);
  writeFileSync(join(farm.home.path("backup/blobs"), filesBelow(farm.home.path("backup/blobs"))[0]!), "rot");
  expect(await store("restore", "backup", "--store", "again")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("is damaged"),
  });
  farm.home.write("backup/store.db", "");
  expect((await store("restore", "backup", "--store", "again")).stderr).toContain("its database is empty");
  expect(filesBelow(farm.home.path("again"))).toEqual([]);
});
