import { createReadStream, statSync } from "node:fs";
import { linesOf } from "@evalfarm/util";
import { expect, test } from "vitest";
import { listedCases, openPage, rowsOf, textOf } from "../support/browser.ts";
import { evalfarm } from "../support/cli.ts";
import { range } from "../support/eval-folder.ts";
import { largeRun } from "../support/large-run.ts";

test("5,000 results of 150 KB are written and exported in a 512 MB heap, and their report opens", async () => {
  const folder = await largeRun(2500, 150_000, 512);
  const exported = evalfarm(["export", "out", "--csv", "all.csv"], {
    cwd: folder.root,
    env: { NODE_OPTIONS: "--max-old-space-size=512" },
  });

  expect(statSync(folder.path("out/index.html")).size).toBeLessThan(5_000_000);
  const { page } = await openPage(folder.path("out/index.html"));
  await textOf(rowsOf(page, "Cases").first()).toMatch(
    /^case-0 question 0 ✓ 1 of 1 first says 0\. \w{100,200}…/,
  );
  await page.getByRole("button", { name: "Last" }).click();
  await listedCases(page).toEqual(range(50).map((n) => `case-${2450 + n}`));
  await page.getByRole("link", { name: "case-2499 in first" }).click();
  await page.getByRole("button", { name: "Show more" }).click();
  await textOf(page.getByRole("dialog")).toContain("The end of 2499.");

  expect((await exported).code).toBe(0);
  let whole = 0;
  for await (const line of linesOf(createReadStream(folder.path("all.csv"), { highWaterMark: 2 ** 20 }))) {
    whole += Number(line.length > 150_000 && line.slice(-100).includes("The end of"));
  }
  expect(whole).toBe(5000);
}, 360_000);
