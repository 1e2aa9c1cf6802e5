import type { Locator, Page } from "playwright-core";
import { expect, test } from "vitest";
import { openStore } from "../../apps/coordinator/src/index.ts";
import { commitOf, seedSweep } from "../../bench/dashboard/seed.ts";
import { seedFrom } from "../../packages/decision/src/index.ts";
import { expectAccessible, listedCases, openAddress, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { PATIENTLY } from "../support/cli.ts";
import { range } from "../support/eval-folder.ts";
import { ADMIN_TOKEN, sharedFarm } from "../support/shared-farm.ts";

const BROKEN_AT = 601;
const short = (id: string) => id.slice(0, 8);

/** Every fourth run is of another eval. From one commit on, three cases fail, and in any run one other may. */
function seedRun(store: Awaited<ReturnType<typeof openStore>>, n: number) {
  return seedSweep(store, {
    name: n % 4 === 3 ? "refunds" : "orders",
    branch: n % 10 === 9 ? "fix" : "main",
    commit: commitOf(n),
    time: new Date(Date.UTC(2025, 0, 1, n)),
    variants: ["default"],
    cases: n === 999 ? 60 : 8,
    repeats: 1,
    passes: (position) => (position < 3 ? n < BROKEN_AT : position !== 7 || seedFrom(n) % 2 === 0),
  });
}

async function tabTo(page: Page, target: Locator) {
  await target.waitFor();
  for (let presses = 0; presses < 40; presses += 1) {
    await page.keyboard.press("Tab");
    if (await target.evaluate((element) => element.matches(":focus-visible"))) return;
  }
  throw new Error(`The keyboard never reaches ${target.toString()}`);
}

async function followTheFall(page: Page, ids: string[]) {
  await textsOf(rowsOf(page, "Runs")).toHaveLength(25);
  await textOf(rowsOf(page, "Runs").first()).toMatch(/refunds .* fix \w{7} 9\d\.\d% \S+ to \S+ ✓ complete/);
  await tabTo(page, page.getByLabel("Eval"));
  await page.keyboard.type("orders");
  const fall = page.getByRole("list", { name: "Falls" }).getByRole("link").first();
  await textOf(fall).toContain(commitOf(BROKEN_AT).slice(0, 7));
  expect(page.url()).toMatch(/#name=orders$/);
  await expectAccessible(page);

  await tabTo(page, fall);
  await page.keyboard.press("Enter");
  await textOf(page.getByRole("group", { name: "Baseline" })).toContain(commitOf(BROKEN_AT - 1).slice(0, 7));
  await tabTo(page, rowsOf(page, "Checks that changed").getByRole("link").first());
  await page.keyboard.press("Enter");
  const transcripts = page.getByRole("dialog").getByRole("article");
  const both = [
    /passed .*Where is order 0\? .*Order 0 has shipped/,
    /failed .*Where is order 0\? .*I cannot find/,
  ];
  await textsOf(transcripts).toEqual(both.map((text) => expect.stringMatching(text)));
  expect(await page.title()).toBe(
    `order-0 · orders ${short(ids[BROKEN_AT])} against ${short(ids[BROKEN_AT - 1])} · evalfarm`,
  );
  await expectAccessible(page);

  const copied = page.url();
  await page.goto("about:blank");
  await page.goto(copied);
  await textsOf(transcripts).toEqual(both.map((text) => expect.stringMatching(text)));
  await page.keyboard.press("Escape");
}

async function expectPlacesKept(page: Page, ids: string[]) {
  const runs = page.getByRole("link", { name: "Runs", exact: true });
  await runs.click();
  await page.getByRole("link", { name: "Older runs" }).click();
  const link = page.getByRole("link", { name: `${short(ids[952])} orders` });
  await link.focus();
  const place = await link.boundingBox();
  await page.keyboard.press("Enter");
  await listedCases(page).toHaveLength(8);
  await page.goBack();
  await textsOf(page.locator("a:focus")).toEqual([`${short(ids[952])} orders`]);
  expect((await link.boundingBox())!.y).toBeCloseTo(place!.y, -1);

  await page.goto(`${page.url().split("#")[0]}#run=${short(ids[999]).toUpperCase()}`);
  await page.getByRole("button", { name: "Next", exact: true }).click();
  await runs.click();
  await page.goBack();
  await listedCases(page).toEqual(range(10).map((n) => `order-${50 + n}`));
  await page.getByRole("link", { name: "Grid of cases by variant" }).click();
  await listedCases(page).toHaveLength(60);
}

/** The pick outlasts a search, and the older run is the baseline. */
async function compareInTwoClicks(page: Page, ids: string[]) {
  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await page.getByRole("link", { name: `Compare ${short(ids[999])}` }).click();
  await page.getByRole("searchbox").fill(`${commitOf(3).slice(0, 12)} REFUNDS`);
  await page.getByRole("link", { name: `Compare ${short(ids[3])} with` }).click();
  await textOf(page.locator(".verdict")).toContain(
    `${short(ids[999])} default against ${short(ids[3])} default`,
  );
  await page.locator("[data-name=Current] a").first().click();
  await listedCases(page).toHaveLength(8);
}

async function expectRowsHeld(page: Page, addRun: () => Promise<string>) {
  await page.getByRole("link", { name: "Runs", exact: true }).click();
  const first = rowsOf(page, "Runs").first();
  await first.hover();
  const [text, place] = [await first.innerText(), await first.boundingBox()];
  const added = await addRun();
  await textOf(page.locator(".prompt")).toContain("1 new run");
  expect([await first.innerText(), await first.boundingBox()]).toEqual([text, place]);
  await page.mouse.move(0, 0);
  await textOf(first).toContain(short(added));
}

/** The page's clock moves only when it is told to. */
async function expectPollAfterStall(page: Page) {
  await page.clock.install({ time: 0 });
  await page.reload();
  await rowsOf(page, "Runs").first().waitFor();
  await page.clock.pauseAt(3_600_000);
  const held: (() => Promise<void>)[] = [];
  await page.route("**/overview*", (route) => void held.push(() => route.continue()));
  async function msUntilPoll(count: number) {
    let waited = 0;
    await expect
      .poll(() => page.clock.runFor(100).then(() => ((waited += 100), held.length)), PATIENTLY)
      .toBe(count);
    return waited;
  }
  await msUntilPoll(1);
  await page.clock.runFor(7000);
  await Promise.all([page.waitForResponse("**/overview*"), held[0]()]);
  expect(await msUntilPoll(2)).toBeLessThan(20_000);
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await page.clock.resume();
}

test("among 1,000 runs, the keyboard leads to the commit where the score fell, and to a regressed case's two transcripts", async () => {
  const farm = await sharedFarm();
  const store = await openStore(farm.home.path("store"), "guest");
  const ids: string[] = [];
  for (const n of range(1000)) ids.push(await seedRun(store, n));
  const { page, problems } = await openAddress(farm.url, (requested) => requested.startsWith(`${farm.url}/`));
  await page.getByLabel("Token").fill(ADMIN_TOKEN);
  await page.keyboard.press("Enter");

  await followTheFall(page, ids);
  await expectPlacesKept(page, ids);
  await compareInTwoClicks(page, ids);
  await expectRowsHeld(page, () => seedRun(store, 1000));
  await store.close();
  expect(problems).toEqual([]);
  await expectPollAfterStall(page);

  await page.getByRole("button", { name: "Sign out" }).click();
  farm.coordinator.signalGroup("SIGKILL");
  await farm.coordinator.ended;
  await page.getByLabel("Token").fill(ADMIN_TOKEN);
  await page.keyboard.press("Enter");
  await textOf(page.getByRole("alert")).toContain("Cannot reach the server");
  await farm.startCoordinatorAgain();
  await textsOf(rowsOf(page, "Runs")).toHaveLength(25);
});
