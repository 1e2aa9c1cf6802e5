import { createReadStream, statSync } from "node:fs";
import { linesOf } from "@evalfarm/util";
import { expect, test } from "vitest";
import { listedCases, openPage, rowsOf, textOf } from "../support/browser.ts";
import { evalfarm } from "../support/cli.ts";
import { range } from "../support/eval-folder.ts";
import { largeRun } from "../support/large-run.ts";

const [CASES, HEAP_MB] = process.env.EVALFARM_TEST_FULL ? [2500, 512] : [600, 128];

test(`${2 * CASES} results of 150 KB are written and exported in a ${HEAP_MB} MB heap, and their report opens`, async () => {
  const folder = await largeRun(CASES, 150_000, HEAP_MB);
  const exported = evalfarm(["export", "out", "--csv", "all.csv"], {
    cwd: folder.root,
    env: { NODE_OPTIONS: `--max-old-space-size=${HEAP_MB}` },
  });

  expect(statSync(folder.path("out/index.html")).size).toBeLessThan(5_000_000);
  const { page } = await openPage(folder.path("out/index.html"));
  await textOf(rowsOf(page, "Cases").first()).toMatch(
    /^case-0 question 0 ✓ 1 of 1 first says 0\. \w{100,200}…/,
  );
  await page.getByRole("button", { name: "Last" }).click();
  await listedCases(page).toEqual(range(50).map((n) => `case-${CASES - 50 + n}`));
  await page.getByRole("link", { name: `case-${CASES - 1} in first` }).click();
  await page.getByRole("button", { name: "Show more" }).click();
  await textOf(page.getByRole("dialog")).toContain(`The end of ${CASES - 1}.`);

  expect((await exported).code).toBe(0);
  let whole = 0;
  for await (const line of linesOf(createReadStream(folder.path("all.csv"), { highWaterMark: 2 ** 20 }))) {
    whole += Number(line.length > 150_000 && line.slice(-100).includes("The end of"));
  }
  expect(whole).toBe(2 * CASES);
}, 360_000);
