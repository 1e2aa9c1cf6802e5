import { expect, test } from "vitest";
import { expectAccessible, listedCases, openPage, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { climb } from "../support/cli.ts";
import { COLOUR_CASES, LEARN_ALL, colourClimb } from "../support/climbs.ts";
import { shellEval } from "../support/eval-folder.ts";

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
  for (const split of ["Tuning", "Held-out"]) {
    const chart = page.getByRole("img", { name: `${split} pass rate against attempts spent` });
    expect(await chart.getAttribute("aria-label")).toContain(
      "baseline: 0.0%, kept; step 1: 33.3%, kept; step 3: 33.3%, rolled back; step 4: 100.0%, kept.",
    );
  }
  await textsOf(page.locator(".lineage > li")).toEqual([
    "Baseline",
    expect.stringMatching(
      /^Step 1 ✓ keep .* red parcels had no rule Step 2 ! rollback_leakage .+ Step 3 .+ did not rise$/,
    ),
    expect.stringMatching(/^Step 4 ✓ keep tuning \+66\.7 pp/),
  ]);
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
    const tested = [`00-baseline (${sealed})`, `01 (${sealed})`];
    // Three sealed cases cannot show a gain, so the paired test's last look adds the held-out ones.
    expect(compared).toEqual([tested, rules === "paired" ? tested : open, open]);
    await links.first().click();
    await listedCases(page).toEqual(["sealed-red-4", "sealed-green-4", "sealed-blue-4"]);
  },
);

test("a candidate that lost its race has no score, and leads to the attempts of that race", async () => {
  const folder = colourClimb(["echo 'Be kind.' >> prompt.md", LEARN_ALL], 'rules = "paired"\nrepeats = 2');
  await climb(folder);
  const { page, problems } = await openPage(folder.path("out/index.html"));
  const region = (name: string) => page.getByRole("region", { name });
  const raced = folder.rows().filter(({ measurement }) => measurement === "race-01");
  const searched = folder.rows().filter(({ measurement }) => !measurement.startsWith("final"));

  expect(folder.json("out/loop.json").steps.at(-1).attempts_so_far).toBe(searched.length);
  await textOf(region("The search")).toContain(
    `2 candidates tried and 1 kept, in ${folder.rows().length} attempts. The kept version is step 2. It stopped with max_iterations: the climb made all`,
  );
  await textOf(region("Final test")).toMatch(/The final test took \d looks?: p/);
  expect(await page.getByRole("img", { name: "Tuning pass rate" }).getAttribute("aria-label")).toMatch(
    /spent\. baseline: 0\.0%, kept; step 2: 100\.0%, kept\.$/,
  );
  expect(folder.read("out/summary.md")).toMatch(/\| 1 \| baseline \|.* rollback_no_gain \| lost the race \|/);
  await textOf(region("Cases")).toContain("00-baseline");
  expect(await region("Cases").textContent()).not.toContain("race-");

  await region("Candidates").getByRole("link", { name: "Step 1" }).click();
  await textsOf(page.getByRole("article")).toEqual([
    expect.stringMatching(/^Step 1 [^%]*It has no score[^%]*$/),
  ]);
  await page.getByRole("article").getByRole("link", { name: "tuning cases" }).click();
  await listedCases(page).toHaveLength(new Set(raced.map(({ case_id }) => case_id)).size);
  expect(problems).toEqual([]);
});

test("a merge on a cheaper variant shows the frontier and the saving, and says to switch", async () => {
  const cheap = `<img src=x>${"long".repeat(12)}`;
  const folder = shellEval(
    `read -r colour _; printf '{"output": "%s", "cost_usd": %s}' $colour $1 > "$2"`,
    COLOUR_CASES,
    `objective = "cost"\nmax_quality_drop = 0.4
variants = [{ name = "${cheap}", cost = 1 }, { name = "large", cost = 4 }]`,
  );
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{cost}", "{output}"');
  const { stderr } = await climb(folder);
  const { page, problems } = await openPage(folder.path("out/index.html"));

  await textOf(page.locator(".notice")).toContain(`switch from the variant large to ${cheap} yourself`);
  await textsOf(rowsOf(page, "Frontier")).toEqual([
    `1 ${cheap} step 0, kept, on the frontier 100.0% $1`,
    "2 large baseline 100.0% $4",
  ]);
  for (const text of [stderr, folder.read("out/summary.md"), await page.locator("main").innerText()]) {
    expect(text).toContain("a saving of 75.0% (95% interval 75.0% to 75.0%)");
    expect(text).toContain("You have to switch from the variant large to");
    expect(text).toContain("kept, on the frontier");
  }
  await expectAccessible(page);
  expect([await page.locator("img").count(), problems]).toEqual([0, []]);
});
