// Times each page of the dashboard in Chromium, from a fresh load to its first data: [RUNS [CASES REPEATS]].
import { createRequire } from "node:module";
import { loadavg } from "node:os";
import { openStore } from "@evalfarm/coordinator";
import { seedFrom } from "@evalfarm/decision";
import { formatCount } from "@evalfarm/util";
import type * as Playwright from "playwright-core";
import { onFarm } from "../targets/farm.ts";
import { secondsOf } from "../targets/figure.ts";
import { commitOf, seedSweep } from "./seed.ts";

// It cannot be bundled.
const { chromium } = createRequire(import.meta.url)("playwright-core") as typeof Playwright;

const [RUNS = 10_000, CASES = 10_000, REPEATS = 25] = process.argv.slice(2).map(Number);
const LARGE_VARIANTS = ["small", "medium", "large", "huge"];
const TARGET_MS = 1000;
const GIVE_UP_MS = 60_000;
const HOUR_MS = 3_600_000;

/** Four evals of two variants and 20 cases, and then the large run. */
async function seed(folder: string): Promise<string[]> {
  const store = await openStore(folder);
  const ids: string[] = [];
  for (let number = 0; number < RUNS; number++) {
    const id = await seedSweep(store, {
      name: `eval-${number % 4}`,
      branch: number % 5 === 4 ? `change-${number}` : "main",
      commit: commitOf(number),
      time: new Date(Date.now() - (RUNS - number) * HOUR_MS),
      passes: (position, variant, repeat) => seedFrom(number, position, variant, repeat) % 10 < 8,
      ...(number === RUNS - 1
        ? { variants: LARGE_VARIANTS, cases: CASES, repeats: REPEATS }
        : { variants: LARGE_VARIANTS.slice(0, 2), cases: 20, repeats: 1 }),
    });
    ids.push(id);
  }
  await store.close();
  return ids;
}

/** Each page's URL fragment, and what shows that its data has come. */
function pagesOf(ids: readonly string[]): [name: string, hash: string, selectors: string[]][] {
  const [older = "", newer, large] = [ids[0], ids[4], ids.at(-1)];
  const [runs, cases] = ["Runs", "Cases"].map((name) => `table[aria-label=${name}] tbody tr`) as [
    string,
    string,
  ];
  const report = [".sentence", cases];
  const trace = "dialog article h3, dialog article h4";
  return [
    ["The list of runs", "", [runs]],
    ["A search for the oldest run", `text=${commitOf(0).slice(0, 10)}`, [runs]],
    ["An eval's trend and runs", "name=eval-0", [runs, ".trend polyline"]],
    ["A small run, by a short id", `run=${older.slice(0, 8)}`, report],
    ["Two small runs compared", `run=${newer}&baseline=${older}`, report],
    ["The large run's verdict and cases", `run=${large}`, report],
    ["Its grid", `run=${large}&layout=grid`, [cases]],
    ["A link to its last case's trace", `run=${large}&case=order-${CASES - 1}&in=huge`, [trace]],
    ["It beside a small run, with no gate", `run=${large}&baseline=${older}`, report],
  ];
}

/** A script that gives the time from the start of the navigation to the first frame that has all of these. */
function firstFrameWith(selectors: readonly string[]): string {
  return `(async () => {
    do await new Promise(requestAnimationFrame);
    while (performance.now() < ${GIVE_UP_MS} && !${JSON.stringify(selectors)}.every((one) => document.querySelector(one)));
    return performance.now();
  })()`;
}

async function timePages(url: string, token: string, ids: readonly string[]): Promise<boolean> {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  try {
    const page = await browser.newPage();
    await page.goto(url);
    await page.evaluate(`sessionStorage.setItem("evalfarm.token", ${JSON.stringify(token)})`);
    console.log("| Page | First data |\n| --- | ---: |");
    let slowest = 0;
    for (const [name, hash, selectors] of pagesOf(ids)) {
      await page.goto("about:blank");
      await page.goto(`${url}/#${hash}`, { waitUntil: "commit" });
      const ms = await page.evaluate<number>(firstFrameWith(selectors));
      slowest = Math.max(slowest, ms);
      console.log(`| ${name} | ${formatCount(Math.round(ms))} ms |`);
    }
    await page.goto("about:blank");
    const whole = await secondsOf(async () => {
      await page.goto(`${url}/#run=${ids.at(-1)}`);
      await page.getByText(`of ${formatCount(CASES)} cases.`).waitFor({ timeout: 0 });
    });
    console.log(`\nAll of the large run's attempts could be filtered after ${whole.toFixed(1)} s.`);
    return slowest < TARGET_MS;
  } finally {
    await browser.close();
  }
}

let ids: string[] = [];
const isMet = await onFarm(
  [],
  ({ env }) => {
    const attempts = formatCount(CASES * REPEATS * LARGE_VARIANTS.length);
    console.log(
      `${formatCount(RUNS)} runs, one of ${attempts} attempts. Load average: ${loadavg()[0]?.toFixed(1)}.\n`,
    );
    return timePages(env["EVALFARM_URL"] ?? "", env["EVALFARM_TOKEN"] ?? "", ids);
  },
  async (store) => (ids = await seed(store)),
);
console.log(`The target of ${formatCount(TARGET_MS)} ms for each is ${isMet ? "met" : "missed"}.`);
process.exitCode = Number(!isMet);
