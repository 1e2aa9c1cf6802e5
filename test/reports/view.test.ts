import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { type OutgoingHttpHeaders, get } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { listedCases, openAddress, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { CHECKOUT, evalfarm, launch, sweep } from "../support/cli.ts";
import { shellEval } from "../support/eval-folder.ts";
import { numbers, until } from "../support/shared-farm.ts";

function statusOf(url: string, headers: OutgoingHttpHeaders) {
  return new Promise((resolve, reject) =>
    get(url, { headers }, (reply) => resolve(reply.resume().statusCode)).on("error", reject),
  );
}

test("view serves untidy, old and new run folders with no sign-in, and only to its own page", async () => {
  const folder = shellEval("sed s/1/wrong/", numbers(3), "", {
    "secret.txt": "kept outside",
    "runs/notes/summary.json": '{"about": "something else"}',
    "runs/killed/.evalfarm/run.json": '{"run_id": "00000000-0000-4000-8000-000000000000"}',
    "runs/killed/summary.json": '{"schema_version": "evalf',
  });
  const old = (path = "") => folder.path(`runs/0.1.0 é/${path}`);
  mkdirSync(old());
  execFileSync("tar", ["--extract", "--file", join(CHECKOUT, "test/released/0.1.0.tar.gz")], { cwd: old() });
  // As in a CI artifact, which leaves out hidden files.
  rmSync(old("farm-sweep/.evalfarm"), { recursive: true });
  cpSync(old("sweep"), old("sweep copy"), { recursive: true, preserveTimestamps: true });
  symlinkSync(folder.root, folder.path("runs/up"));
  rmSync(old("farm-climb/steps/01/rationale.txt"));
  symlinkSync(folder.path("secret.txt"), old("farm-climb/steps/01/rationale.txt"));

  const viewer = launch(["view", "runs", "--port", "0"], { cwd: folder.root });
  await Promise.all([sweep(folder), until(() => expect(viewer.printed.stdout).toMatch(/\n/))]);
  const url = viewer.printed.stdout.trim();
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  const { page, problems } = await openAddress(url, (requested) => requested.startsWith(`${url}/`));
  const open = async (path: string) => {
    await page.getByRole("link", { name: "Runs", exact: true }).click();
    await rowsOf(page, "Runs").filter({ hasText: path }).locator("a.run").first().click();
  };

  await textsOf(rowsOf(page, "Runs")).toHaveLength(4);
  await textOf(rowsOf(page, "Runs").filter({ hasText: "killed" })).toContain("incomplete");
  await textsOf(page.getByRole("button", { name: /Resume|Sign out/ })).toEqual([]);
  renameSync(folder.path("out"), folder.path("runs/notes/today"));
  await textsOf(rowsOf(page, "Runs")).toHaveLength(5);

  await page.getByRole("searchbox").fill("NOTES/to");
  await textsOf(rowsOf(page, "Runs")).toHaveLength(1);
  await open("notes/today");
  await textOf(page.locator(".sentence")).toMatch(/^The pass rate is 66\.7%/);
  await listedCases(page).toEqual(["0", "1", "2"]);
  await rowsOf(page, "Cases").nth(1).getByRole("link").last().click();
  await textOf(page.getByRole("dialog")).toMatch(/failed .*wrong/);
  for (const name of ["I agree", "Undo", "I disagree with this grade"]) {
    await page.getByRole("button", { name }).click();
  }
  await textOf(page.getByRole("dialog")).toMatch(/disputed .* run evalfarm judge-score \S+notes\/today/);
  const onToday = (command: string) => evalfarm([command, "runs/notes/today"], { cwd: folder.root });
  expect((await onToday("judge-score")).stdout).toContain("disagrees with 1 of 3 grades");
  expect((await onToday("verify")).code).toBe(0);
  await page.keyboard.press("Escape");

  await open("é/farm-climb");
  await textOf(page.locator(".sentence")).toMatch(/merge: /i);
  await textOf(page.getByRole("article", { name: "Step 1" })).toMatch(/\+\w/);
  await textOf(page.getByRole("main")).not.toContain("kept outside");
  await open("killed");
  await textOf(page.getByRole("main")).toContain("still running, was killed, or is damaged");

  const [baseline, run] = ["sweep", "farm-sweep"].map(
    (name) => folder.json(`runs/0.1.0 é/${name}/summary.json`).run_id,
  );
  await page.goto(`${url}/#run=${run}&baseline=${baseline}`);
  await textOf(page.locator(".verdict")).toMatch(/no verdict, .* Choose a variant of each run/);
  await textsOf(rowsOf(page, "Cases")).not.toEqual([]);
  await page.goto(`${url}/#run=${baseline}&variant=large&baseline=${baseline}&baseline_variant=small`);
  await textOf(page.locator(".sentence")).toMatch(/^The gate passes/);
  expect(problems).toEqual([]);

  const { port } = new URL(url);
  const answers = [
    ["/v1/overview", { host: `localhost:${port}`, origin: `http://localhost:${port}` }, 200],
    ["/", { "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" }, 200],
    ["/", { host: `rebound.example:${port}` }, 403],
    ["/v1/overview", { host: `localhost.rebound.example:${port}` }, 403],
    ["/v1/overview", { origin: "https://other.example" }, 403],
    ["/v1/overview", { origin: "null" }, 403],
    ["/v1/overview", { "sec-fetch-site": "same-site", "sec-fetch-dest": "script" }, 403],
    ["/v1/overview", { "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" }, 403],
    ["/v1/runs/..%2F..%2Fsecret.txt/page", {}, 400],
    [`/v1/runs/${run}/attempt?measurement=main&version=a&variant=b&repeat=1&position=-1`, {}, 404],
  ] as const;
  for (const [path, headers, status] of answers) {
    expect(await statusOf(url + path, headers), JSON.stringify([path, headers])).toBe(status);
  }

  const second = await evalfarm(["view", "runs", "--port", port], { cwd: folder.root });
  expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining("Choose another --port") });
  viewer.signalGroup("SIGINT");
  expect((await viewer.ended).code).toBe(0);
});
