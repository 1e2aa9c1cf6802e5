import { rmSync } from "node:fs";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { expectAccessible, listedCases, openAddress, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { LEARN_ALL, colourClimb } from "../support/climbs.ts";
import { mockProvider, modelEval, withProvider } from "../support/provider.ts";
import {
  ADMIN_TOKEN,
  type Farm,
  HOST_WORKER,
  WORKER_TOKEN,
  gatedEval,
  sharedFarm,
  until,
} from "../support/shared-farm.ts";

function openDashboard({ url }: Farm) {
  return openAddress(url, (requested) => requested.startsWith(`${url}/`));
}

async function signIn(page: Page, token: string) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

async function signInAnew(page: Page, token: string) {
  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, token);
}

function rowOf(page: Page, id: string) {
  return rowsOf(page, "Runs").filter({ hasText: id.slice(0, 8) });
}

async function tokenFor(farm: Farm, name: string, role: string) {
  return (await farm.api("/tokens", { name, role, projects: ["default"] })) as { id: string; secret: string };
}

test("a member signs in, watches a run finish, cancels and resumes another, and compares the two", async () => {
  const farm = await sharedFarm();
  const [first, second] = [gatedEval(4, 2), gatedEval(4, 3)];
  second.replace("workspace/app.sh", 'echo "$n"', '[ "$n" = 1 ] && echo wrong || echo "$n"');
  const [ada, bob] = [await tokenFor(farm, "ada", "member"), await tokenFor(farm, "bob", "member")];
  const [{ page, problems }] = await Promise.all([
    openDashboard(farm),
    farm.addWorker(...first.workerFlags, "--allow-mount", second.path("gate"), "--concurrency", "4"),
  ]);
  const watched = await farm.detach(first, "sweep", ada.secret);
  const cancelled = await farm.detach(second, "sweep", ada.secret);

  await signIn(page, WORKER_TOKEN);
  await textOf(page.getByRole("alert")).toContain("That is a worker's token.");
  await signIn(page, bob.secret);
  await textOf(rowOf(page, watched)).toMatch(/running .*2 of 4/);
  await textsOf(rowsOf(page, "Runs").getByRole("button")).toEqual([]);
  await signInAnew(page, ada.secret);
  await textOf(rowOf(page, cancelled)).toMatch(/running .*3 of 4.* ada, in default .*Cancel Compare$/);
  await textOf(page.getByRole("region", { name: "Queue" })).toContain(
    "3 jobs running in 4 slots, and 0 waiting",
  );
  await textsOf(rowsOf(page, "Workers")).toEqual([expect.stringMatching(/✓ ready bubblewrap 3 4$/)]);
  await expectAccessible(page);

  const cancel = rowOf(page, cancelled).getByRole("button", { name: "Cancel" });
  await cancel.click();
  await page.getByRole("button", { name: "Keep it running" }).click();
  expect((await farm.api(`/runs/${cancelled}`)).state.status).toBe("running");
  await cancel.click();
  await page.getByRole("button", { name: "Cancel the run" }).click();
  await textOf(rowOf(page, cancelled)).toMatch(/interrupted .*Resume Compare$/);
  expect((await farm.api(`/runs/${cancelled}`)).state.status).toBe("interrupted");

  await rowOf(page, watched).locator("a.run").click();
  await textOf(page.locator(".sentence")).toBe("No verdict yet, as the run is still going.");
  await listedCases(page).toEqual(["0", "1"]);
  first.open(2);
  await textOf(page.getByRole("group", { name: "Run", exact: true })).toMatch(/3 of 4, .+ left/);
  first.open();
  await textOf(page.locator(".sentence")).toMatch(
    /^The pass rate is 100\.0% \(95% interval .+\) on 4 cases\.$/,
  );
  await listedCases(page).toEqual(["0", "1", "2", "3"]);

  second.open();
  await page.getByRole("link", { name: "Runs" }).click();
  await rowOf(page, cancelled).locator("a.run").click();
  await textOf(page.locator(".sentence")).toContain("interrupted");
  // The page never sees it running.
  await page.route("**/overview*", async (route) => {
    await until(async () => expect((await farm.api(`/runs/${cancelled}`)).state.status).toBe("complete"));
    await route.continue();
  });
  await page.getByRole("button", { name: "Resume" }).click();
  await page.getByRole("button", { name: "Resume the run" }).click();
  await textOf(page.locator(".sentence")).toMatch(/^The pass rate is 75\.0%/);
  await listedCases(page).toEqual(["0", "1", "2", "3"]);
  await page.getByRole("link", { name: "Compare with" }).click();
  await page.getByRole("button", { name: "Clear" }).click();
  await rowOf(page, watched).getByRole("link", { name: "Compare" }).click();
  await textOf(page.locator(".sentence")).toMatch(/^The gate fails: .* 4 cases went from 100\.0% to 75\.0%/);
  await rowsOf(page, "Checks that changed").getByRole("link").click();
  await textOf(page.getByRole("dialog")).toMatch(/✓ passed .*Output 1 .*✗ failed .*Output wrong /);
  expect(problems).toEqual([]);

  // An open page could notice the revocation first, and forget the token before the reload.
  const address = page.url();
  await page.goto("about:blank");
  await fetch(`${farm.url}/v1/tokens/${ada.id}`, {
    method: "DELETE",
    headers: { authorization: `Bearer ${ADMIN_TOKEN}` },
  });
  await page.goto(address);
  await textOf(page.getByRole("alert")).toContain("unknown or revoked");
  expect(await page.evaluate(() => sessionStorage.length + document.cookie.length)).toBe(0);
});

test("the dashboard shows spend and model calls, and resumes with a higher budget", async () => {
  const provider = await mockProvider();
  const paid = modelEval(3, "budget_usd = 0.01");
  const farm = await sharedFarm(withProvider(paid, provider).env);
  const [{ page, problems }] = await Promise.all([openDashboard(farm), farm.addWorker(...HOST_WORKER)]);
  const id = await farm.detach(paid);
  await signIn(page, ADMIN_TOKEN);

  await textOf(rowOf(page, id)).toMatch(/incomplete .* of \$0\.01/);
  await rowOf(page, id).getByRole("button", { name: "Resume" }).click();
  await page.getByRole("button", { name: "Resume the run" }).click();
  await textOf(page.getByRole("alert")).toMatch(/^The run has already spent \$0\.\d+\. Give a higher budget/);
  await expectAccessible(page);
  await page.getByLabel("Budget in $").fill("50");
  await page.keyboard.press("Enter");
  await textOf(rowOf(page, id)).toMatch(/✓ complete \$0\.30* of \$50 3 model calls/);
  await rowOf(page, id).locator("a.run").click();
  await page.getByRole("link", { name: "c1", exact: true }).last().click();
  await textOf(page.getByRole("dialog")).toMatch(
    /user word1 assistant word1 .*Call 1, by the app dime .*\$0\.10* /,
  );
  expect(problems).toEqual([]);
  const { headers } = await fetch(farm.url);
  expect(headers.get("content-security-policy")).toMatch(/^default-src 'none';.*frame-ancestors 'none'$/);
});

test("a climb's page follows it step by step, and its sealed attempts are withheld until it is complete", async () => {
  const farm = await sharedFarm();
  const folder = colourClimb([LEARN_ALL], '[sandbox]\nmounts = [{ source = "gate", target = "/gate" }]', {
    "gate/shut": "",
  });
  // The last sealed case waits, once the others have their results. Its text must not be in the workspace.
  folder.replace(
    "workspace/app.sh",
    "colour _;",
    "colour _ _ side _; while [ $colour$side = bluesealed -a -e /gate/shut ]; do sleep 0.1; done;",
  );
  const [{ page, problems }] = await Promise.all([
    openDashboard(farm),
    farm.addWorker(...HOST_WORKER, "--allow-mount", folder.path("gate")),
  ]);
  const id = await farm.detach(folder, "hillclimb-run");
  await signIn(page, ADMIN_TOKEN);
  await rowOf(page, id).locator("a.run").click();
  const sealedAttempt = () =>
    farm.api(
      `/runs/${id}/attempt?measurement=sealed-01&version=00-baseline&variant=default&position=4&repeat=1`,
    );

  await textOf(page.getByRole("article", { name: "Step 1" })).toMatch(/keep .*\+red \+green \+blue$/);
  await textOf(page.getByRole("group", { name: "Run", exact: true })).toMatch(/sealed.*: [2-5] of/i);
  await listedCases(page).toHaveLength(12);
  expect((await sealedAttempt()).message).toContain("withholds it");

  rmSync(folder.path("gate/shut"));
  await textOf(page.locator(".sentence")).toMatch(/^Merge: /);
  await listedCases(page).toHaveLength(15);
  expect(await sealedAttempt()).toMatchObject({ case_id: "sealed-red-4" });
  expect(problems).toEqual([]);
});
