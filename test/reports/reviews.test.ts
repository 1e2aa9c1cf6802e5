import { expect, test } from "vitest";
import { expectAccessible, listedCases, openPage, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { evalfarm } from "../support/cli.ts";
import { evalFolder, range } from "../support/eval-folder.ts";
import { inspectLog, splitOf } from "../support/inspect-logs.ts";

/** Six tuning and six held-out cases, of which the first `passing` of each pass. */
function log(passing: number) {
  return inspectLog(
    ["t", "h"].flatMap((side) => range(6).map((n) => ({ id: side + n, scores: n < passing ? "CC" : "II" }))),
  );
}

async function reportOf(...args: string[]) {
  const folder = evalFolder({ "weak.json": log(1), "strong.json": log(6), "split.json": splitOf("h*") });
  await evalfarm([...args, "--output", "out"], { cwd: folder.root });
  return { folder, ...(await openPage(folder.path("out/index.html"))) };
}

test("a diff's report links a regressed check to both of its outputs", async () => {
  const { folder, page, problems } = await reportOf(
    "diff",
    "strong.json",
    "weak.json",
    "--held-out",
    "split.json",
  );

  await textOf(page.locator(".sentence")).toMatch(
    /^The gate fails: the pass rate on 12 cases went from 100\.0% to 16\.7%, a change of -83\.3 pp \(95% interval .+\)\.$/,
  );
  const changes = rowsOf(page, "Checks that changed");
  await textOf(changes.filter({ hasText: "h1" })).toBe("h1 match ✗ regressed 2 of 2 0 of 2 held-out, closed");
  expect(folder.read("out/summary.md")).toContain("| h1 | match | 2 of 2 | 0 of 2 | held-out, closed |");
  await page.getByLabel("Split").selectOption("tuning");
  await page.getByLabel("Show").selectOption("differing");
  await listedCases(page).toEqual(["t1", "t2", "t3", "t4", "t5"]);
  await expectAccessible(page);
  await changes.getByRole("link", { name: "t1" }).click();
  await textOf(page.getByRole("dialog")).toMatch(/ticket t1, as it came in .*Output C t1 .*Output I t1 /);
  expect(problems).toEqual([]);
});

test("a review's report has its steps, and the cases behind them", async () => {
  const { page, problems } = await reportOf(
    "hillclimb-review",
    "weak.json",
    "strong.json",
    "weak.json",
    "--held-out",
    "split.json",
  );

  await textOf(page.locator(".sentence")).toMatch(/^Merge: .* went from 16\.7% to 100\.0%.*95% interval/);
  await textsOf(page.locator("article h3 .badge")).toEqual(["✓ keep", "! rollback_regression"]);
  await rowsOf(page, "Scores of step 2").first().locator('[data-name="Cases that fell"] a').click();
  await listedCases(page).toEqual(["t1", "t2", "t3", "t4", "t5"]);
  await page.getByRole("link", { name: "0 of 2: t2 in 3. weak.json" }).click();
  await textOf(page.getByRole("dialog")).toMatch(/Output C t2 .*Output I t2 /);
  expect(problems).toEqual([]);
});

test("a health check's report has its findings, and the cases behind its figures", async () => {
  const { page, problems } = await reportOf("eval-health", "--saturation", "0.9", "weak.json", "strong.json");

  await textOf(page.locator(".sentence")).toMatch(
    /^Read \d warnings? before you trust this eval's highest pass rate of 100\.0% \(95% interval .+\)\.$/,
  );
  await textOf(page.getByRole("article", { name: "saturated" })).toMatch(/^saturated ! warning \w/);
  await rowsOf(page, "Results").first().locator('[data-name="Checks failed"] a').click();
  await page.getByRole("searchbox").fill("ticket h");
  await listedCases(page).toEqual(["h1", "h2", "h3", "h4", "h5"]);
  await page.getByRole("link", { name: "h3", exact: true }).last().click();
  await textOf(page.getByRole("dialog")).toMatch(/Expected queue h3 .*Output I h3 /);
  expect(problems).toEqual([]);
});
