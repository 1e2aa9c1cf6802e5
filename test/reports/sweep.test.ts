import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { expectAccessible, listedCases, openPage, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { sweep } from "../support/cli.ts";
import { shellEval } from "../support/eval-folder.ts";
import { numbers } from "../support/shared-farm.ts";

const TRANSCRIPT = JSON.stringify([
  { role: "user", content: "Find the number" },
  { role: "assistant", content: [{ type: "tool_use", name: "lookup", input: { table: "numbers" } }] },
  { role: "user", content: [{ type: "tool_result", content: "one row found" }] },
]);

/** Each variant gets the cases below its `skill` right. One is also cut off once, and another crashes once. */
const APP = `read -r n; stop=end_turn; answer=$n
case $2-$3 in
  small-low) skill=1 cost=0.001 ;; small-high) skill=3 cost=0.004 ;;
  large-low) skill=4 cost=0.003 ;; large-high) skill=7 cost=0.01 ;;
esac
[ "$n" -lt $skill ] || answer="no idea"
[ "$n $skill" != "6 1" ] || stop=max_tokens
echo "thinking about $n" >&2
printf '{"output": "%s", "cost_usd": %s, "stop_reason": "%s", "transcript": %s}' "$answer" $cost $stop '${TRANSCRIPT}' > "$1"
[ "$n $skill" != "5 3" ]`;

const [WEAKEST, BEST] = ["model=small,effort=low", "model=large,effort=high"];

async function expectFigures(page: Page) {
  await textOf(page.locator(".sentence")).toMatch(
    /^model=large,effort=high has the highest pass rate, 87\.5% \(95% interval [\d.]+% to [\d.]+%\) on 8 cases, but is within noise of/,
  );
  await textsOf(rowsOf(page, "Variants")).toEqual([
    expect.stringMatching(/^model=small,effort=low 12\.5% \S+ to \S+ 1 7 0 1 [\d.]+ m?s [\d.]+ m?s \$0\.008/),
    expect.stringMatching(/^model=small,effort=high 37\.5% \S+ to \S+ 3 5 1 0 /),
    expect.stringMatching(/^model=large,effort=low 50\.0% \S+ to \S+ 4 4 0 0 /),
    expect.stringMatching(/^model=large,effort=high 87\.5% \S+ to \S+ 7 1 0 0 .* \$0\.08/),
  ]);
  const frontier = page.getByRole("listitem").filter({ hasText: "on the frontier" }).getByRole("link");
  await textsOf(frontier).toEqual([WEAKEST, "model=large,effort=low", BEST]);
  await textsOf(rowsOf(page, "Score by model and effort").getByRole("link")).toEqual([
    "12.5%",
    "37.5%",
    "50.0%",
    "87.5%",
  ]);
  await textOf(page.getByRole("region", { name: "Findings" })).toMatch(/truncat/);
}

async function expectFilters(page: Page) {
  await listedCases(page).toEqual(["0", "1", "2", "3", "4", "5", "6", "7"]);
  await textsOf(rowsOf(page, "Cases").nth(5).locator(".badge")).toEqual([
    "✗ 0 of 1",
    "✗ 0 of 1, crashed",
    "✗ 0 of 1",
    "✓ 1 of 1",
  ]);
  await page.getByLabel("Show").selectOption("differing");
  await listedCases(page).toEqual(["1", "2", "3", "4", "5", "6"]);
  await page.getByRole("button", { name: "Clear" }).click();
  await page.getByLabel("Variant", { exact: true }).selectOption("model=large,effort=low");
  await page.getByRole("searchbox").fill("NO IDEA");
  await listedCases(page).toEqual(["4", "5", "6", "7"]);

  await rowsOf(page, "Variants").first().locator("[data-name=Truncated] a").click();
  await listedCases(page).toEqual(["6"]);
  await page.goBack();
  await listedCases(page).toEqual(["4", "5", "6", "7"]);
  await page.getByRole("button", { name: "Clear" }).click();
}

async function tabTo(page: Page, selector: string) {
  for (let presses = 0; presses < 100; presses += 1) {
    await page.keyboard.press("Tab");
    if ((await page.locator(`${selector}:focus-visible`).count()) > 0) return;
  }
  throw new Error(`The keyboard never reaches ${selector}`);
}

async function expectTraceByKeyboard(page: Page) {
  const dialog = page.getByRole("dialog");
  await page.reload();
  await tabTo(page, "[data-name=Truncated] a");
  await page.keyboard.press("Enter");
  await listedCases(page).toEqual(["6"]);
  await tabTo(page, "a.badge");
  await page.keyboard.press("Enter");
  await textOf(dialog).toMatch(
    /Input 6 Expected 6 .* ✗ failed .*stop: max_tokens Output no idea Grader evidence ✗ fail exact .*Conversation user Find the number assistant tool call: lookup table numbers tool result one row found Stderr thinking about 6$/,
  );
  await page.keyboard.press("Escape");
  await textsOf(dialog).toEqual([]);
  await textsOf(page.locator("a.badge:focus")).toEqual(["✗ 0 of 1, truncated"]);
}

async function expectSideBySide(page: Page) {
  const dialog = page.getByRole("dialog");
  await page.keyboard.press("Enter");
  await dialog.getByRole("button", { name: "Compare side by side" }).click();
  await dialog.getByLabel("Variant").last().selectOption(BEST);
  await textsOf(dialog.locator("del, ins")).toEqual(["no idea", "6"]);
  await expectAccessible(page);
  // The URL names the open case.
  await page.reload();
  await textOf(dialog).toContain("thinking about 6");
}

test("a sweep's report opens from disk with its verdict first, and links each figure to its traces", async () => {
  const folder = shellEval(APP, numbers(8), '[matrix]\nmodel = ["small", "large"]\neffort = ["low", "high"]');
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{output}", "{model}", "{effort}"');
  await sweep(folder);
  const { page, problems } = await openPage(folder.path("out/index.html"));

  await expectFigures(page);
  await expectFilters(page);
  await expectAccessible(page);
  await expectTraceByKeyboard(page);
  await expectSideBySide(page);
  expect(problems).toEqual([]);

  const refused = await page.evaluate(() => {
    const script = Object.assign(document.createElement("script"), { text: "document.title = 'ran'" });
    document.body.append(script);
    return fetch("data:,").then(
      () => "fetched",
      () => document.title,
    );
  });
  expect(refused).toBe("6 · Sweep of eval.toml");
  await expect.poll(() => problems.join()).toMatch(/Content Security Policy/);
});
