import { pathToFileURL } from "node:url";
import axe from "axe-core";
import { type Locator, type Page, chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { PATIENTLY } from "./cli.ts";

/** Opens an address in Debian's headless Chromium, and notes every error, and every request that `isOwn` does not claim. */
export async function openAddress(url: string, isOwn: (requested: string) => boolean) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium-headless-shell" });
  onTestFinished(() => browser.close());
  const page = await (await browser.newContext()).newPage();
  page.setDefaultTimeout(PATIENTLY.timeout);
  const problems: string[] = [];
  page.on("request", (request) => isOwn(request.url()) || problems.push(request.url()));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  await page.goto(url);
  return { page, problems };
}

/** Opens a file, which should ask for nothing else. */
export function openPage(path: string) {
  const url = pathToFileURL(path).href;
  return openAddress(url, (requested) => requested === url);
}

/** The text of each match, on one line, once it is as expected. */
export function textsOf(locator: Locator) {
  const read = async () => (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());
  return expect.poll(read, PATIENTLY);
}

export function textOf(locator: Locator) {
  return expect.poll(async () => (await locator.innerText()).replace(/\s+/g, " ").trim(), PATIENTLY);
}

export function rowsOf(page: Page, table: string) {
  return page.locator(`table[aria-label="${table}"] tbody tr`);
}

export function listedCases(page: Page) {
  return textsOf(rowsOf(page, "Cases").locator("a.id"));
}

/** By axe's rules, narrow and dark and then wide and light. Nothing may reach beyond the window. */
export async function expectAccessible(page: Page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width, background] of [
    ["dark", 360, "rgb(20, 23, 28)"],
    ["light", 1280, "rgb(255, 255, 255)"],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 720 });
    const seen = await page.evaluate(async () => {
      const { violations } = await (window as unknown as { axe: typeof axe }).axe.run({
        runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"],
        resultTypes: ["violations"],
      });
      return {
        violations: violations.map(({ id, nodes }) => `${id}: ${nodes[0]?.html}`),
        overflowing: [...document.querySelectorAll("html, dialog, .scroller")]
          .filter(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth)
          .map((element) => element.ariaLabel ?? element.tagName),
        background: getComputedStyle(document.body).backgroundColor,
      };
    });
    expect(seen).toEqual({ violations: [], overflowing: [], background });
  }
}
