import { expect, test } from "vitest";
import { expectAccessible, listedCases, openPage, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { climb } from "../support/cli.ts";
import { LEARN_ALL, colourClimb } from "../support/climbs.ts";

test("a climb's report shows each step, and hides held-out and sealed cases until the reader opens them", async () => {
  const folder = colourClimb(
    [
      "echo red >> prompt.md; echo 'red parcels had no rule'",
      "printf 'blue parcel marked %s number 2\\n' held_out >> prompt.md",
      "echo 'Be kind.' >> prompt.md",
      "printf 'green\\nblue\\n' >> prompt.md",
    ],
    'hide = ["private"]',
    { "workspace/private/notes.md": "notes" },
  );
  await climb(folder);
  const { page, problems } = await openPage(folder.path("out/index.html"));
  const region = (name: string) => page.getByRole("region", { name });
  const step = (number: number) => page.getByRole("article", { name: `Step ${number}` });

  await textOf(page.locator(".sentence")).toMatch(
    /^Merge: the pass rate on 6 held.out cases went from 0\.0% to 100\.0%, a change of \+100\.0 pp \(95% interval .+\)\.$/,
  );
  await textsOf(rowsOf(page, "Final test").locator("th")).toEqual(["sealed", "held-out", "tuning"]);
  for (const split of ["Tuning", "Held out"]) {
    const chart = page.getByRole("img", { name: `${split} pass rate by step` });
    expect(await chart.getAttribute("aria-label")).toContain(
      "0: 0.0%, kept; 1: 33.3%, kept; 3: 33.3%, rolled back; 4: 100.0%, kept.",
    );
    expect(await chart.locator(".band").count()).toBe(4);
  }
  await textOf(step(1)).toMatch(/^Step 1 ✓ keep .*Why: .+ red parcels had no rule Patch .*\+red$/);
  await textOf(step(2)).toMatch(/rollback_leakage .*Patch \(closed/);
  await textOf(step(3)).toMatch(
    /rollback_no_gain stalled .*Triage .*never_passes, 4 cases\. .+ tuning-green-0/,
  );
  await textsOf(rowsOf(page, "Hidden files")).toEqual(["private/notes.md"]);
  await textOf(region("Final diff")).toMatch(/\+red \+green \+blue$/);
  await textOf(region("Cases")).toContain("red parcel marked tuning number 0");
  expect(await page.locator("main").textContent()).not.toMatch(/marked (held_out|sealed)/);
  await expectAccessible(page);

  await rowsOf(page, "Scores of step 1").last().locator('[data-name="Cases that rose"] a').click();
  await listedCases(page).toEqual(["held_out-red-2", "held_out-red-3"]);
  const dialog = page.getByRole("dialog");
  await region("Cases").getByRole("link", { name: "held_out-red-2", exact: true }).click();
  await textOf(dialog).toMatch(/This case is held out: .* Open it anyway$/);
  await dialog.getByRole("button", { name: "Open it anyway" }).click();
  await textOf(dialog).toMatch(/red parcel marked held_out number 2 .*Output unknown .*Output red /);
  await dialog.getByRole("button", { name: "Next case" }).click();
  await textOf(dialog).toMatch(/^held_out-red-3 .* Open it anyway$/);
  await page.keyboard.press("Escape");

  await rowsOf(page, "Final test").first().locator('[data-name="Cases that rose"] a').click();
  await listedCases(page).toEqual(["sealed-red-4", "sealed-green-4", "sealed-blue-4"]);
  await region("Cases").getByRole("link", { name: "sealed-red-4", exact: true }).click();
  await textOf(dialog).toMatch(/This case is sealed: .* Open it anyway$/);
  expect(problems).toEqual([]);
});

test.each([
  ["strict", "sealed-01-x2", "main-x2"],
  ["paired", "final-01-x2", "after-01-x2"],
])(
  "after a resume with more repeats, a %s climb's final figures lead to their own attempts",
  async (rules, sealed, kept) => {
    const folder = colourClimb([LEARN_ALL], `rules = "${rules}"`);
    await climb(folder);
    await climb(folder, ["--resume", "--repeats", "2"]);
    const { page } = await openPage(folder.path("out/index.html"));
    const links = rowsOf(page, "Final test").locator('[data-name="Cases that rose"] a');
    await textsOf(links).toEqual(["3", "6", "6"]);
    const compared = await links.evaluateAll((found) =>
      found.map((link) => {
        const place = new URLSearchParams((link as HTMLAnchorElement).hash.slice(1));
        return [place.get("against"), place.get("column")];
      }),
    );
    const open = ["00-baseline (main-x2)", `01 (${kept})`];
    expect(compared).toEqual([[`00-baseline (${sealed})`, `01 (${sealed})`], open, open]);
    await links.first().click();
    await listedCases(page).toEqual(["sealed-red-4", "sealed-green-4", "sealed-blue-4"]);
  },
);
