import { randomBytes } from "node:crypto";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { expectAccessible, openAddress, textOf, textsOf } from "../support/browser.ts";
import { evalfarm } from "../support/cli.ts";
import { evalFolder, jsonl, range } from "../support/eval-folder.ts";
import { mockProvider } from "../support/provider.ts";

/** One pixel, padded to the size of a photo. */
const PHOTO = Buffer.concat([
  Buffer.from(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    "base64",
  ),
  randomBytes(1_000_000),
]);
const ARABIC = "أين طلبي؟ order 7!";
const STATEMENT = "It names the day.";

/** A prompt with a tool and a rubric. The variant `new` fails only the second time that it is asked in Arabic. */
async function orders() {
  let asked = 0;
  const provider = await mockProvider(({ body, sent, prompt, url }) => {
    if (body.model === "judge") {
      return {
        text: JSON.stringify({ reason: "Read.", verdict: sent.includes("someday") ? "fail" : "pass" }),
      };
    }
    if (url.includes("/new:") && prompt === ARABIC && ++asked === 2) return { text: "It comes someday." };
    if (!sent.includes("Where is this?") || sent.includes("shipped")) return { text: "It comes on Friday." };
    return {
      text: "Looking.",
      call: { id: "t1", name: "find", input: { sql: 'select "day"\nfrom orders' } },
    };
  });
  const history = range(61).map((n) => ({ role: n % 2 ? "assistant" : "user", content: `Line ${n}` }));
  const folder = evalFolder({
    "eval.toml": `cases = "cases.jsonl"
repeats = 2
run = { model = "{model}", upstream = "{upstream}", tools = "tools.json" }
variants = [{ name = "old", model = "old", upstream = "anthropic" }, { name = "new", model = "new", upstream = "gemini" }]
grader = { rubric = ["${STATEMENT}"], model = "judge", upstream = "anthropic" }`,
    "tools.json": JSON.stringify([{ name: "find", result: { state: "shipped" } }]),
    "cases.jsonl": jsonl([
      { id: "photo", input: "Where is this?", attachments: "parcel.png" },
      { id: "arabic", input: ARABIC },
      { id: "long", input: history },
    ]),
    "parcel.png": PHOTO,
  });
  const run = (line: string) => evalfarm(line.split(" "), { cwd: folder.root, env: provider.env });
  const { code, stderr } = await run("sweep eval.toml --output out --concurrency 1");
  expect(code, stderr).toBe(0);
  return { folder, run };
}

/** Whether the Arabic that opens a text is drawn to the right of the Latin that ends it. */
function runsLeftward(element: Element) {
  const text = element.firstChild as Text;
  const [first, last] = [0, text.data.indexOf("order")].map((at) => {
    const letter = new Range();
    letter.setStart(text, at);
    letter.setEnd(text, at + 1);
    return letter.getBoundingClientRect().left;
  });
  return first! > last!;
}

async function expectConversation(page: Page, report: string) {
  await page.goto(`${report}#case=photo`);
  const told =
    'user Where is this? assistant Looking. tool call: find sql select "day" from orders tool result';
  await textsOf(page.locator(".conversation")).toEqual([
    expect.stringContaining(told),
    expect.stringContaining(told),
  ]);
  const widths = () =>
    page.locator("dialog img").evaluateAll((all) => all.map((img) => (img as HTMLImageElement).naturalWidth));
  await expect.poll(widths).toEqual([1, 1]);
  await expectAccessible(page);

  await page.goto(`${report}#case=long&in=new`);
  await page
    .getByRole("navigation", { name: "Pages of messages" })
    .getByRole("button", { name: "Next" })
    .click();
  await textOf(page.locator(".conversation:focus .message").first()).toBe("user Line 50");
  const [header, first] = [
    await page.locator("dialog > header").boundingBox(),
    await page.locator(".message").first().boundingBox(),
  ];
  expect(first!.y).toBeGreaterThan(header!.y + header!.height);
}

async function expectRegression(page: Page, report: string) {
  await page.goto(`${report}#column=new&against=old`);
  expect(await page.locator(".preview", { hasText: ARABIC }).evaluate(runsLeftward)).toBe(true);
  await page.goto(`${report}#case=arabic&in=old`);
  await page.getByRole("button", { name: "Compare side by side" }).click();
  await page.reload();
  await textsOf(page.locator("del, ins")).toEqual(["on Friday", "someday"]);
  expect(await page.locator("dialog pre").first().evaluate(runsLeftward)).toBe(true);
}

async function expectLabels(page: Page, saveAs: string) {
  const other = await page.context().newPage();
  await other.goto(page.url());
  const labels = (tab: Page) => tab.getByRole("group", { name: "Labels of this grade" });
  for (const tab of [page, other]) await textsOf(labels(tab)).toHaveLength(2);
  await labels(page).last().getByRole("button", { name: "I disagree with this grade" }).press("Enter");
  await page.locator("input:focus").pressSequentially("No date was promised");
  await page.keyboard.press("Escape");
  await labels(other).first().getByRole("button", { name: "I disagree with this grade" }).click();
  await labels(other).first().getByRole("button", { name: "Undo" }).click();
  await labels(other).first().getByRole("button", { name: "I agree" }).click();
  await labels(other).first().getByLabel("Note").fill("Typed, and never left");
  await other.reload();
  await textsOf(labels(other)).toEqual([
    expect.stringMatching(/^agreed You: this should pass\. .* 2 labels so far/),
    expect.stringMatching(/^! disputed You: this should pass\. /),
  ]);
  expect(await labels(other).first().getByLabel("Note").inputValue()).toBe("Typed, and never left");
  await expectAccessible(other);
  const download = other.waitForEvent("download");
  await other.getByRole("button", { name: "Download labels" }).first().click();
  await (await download).saveAs(saveAs);
}

async function expectJudgingPage(page: Page, url: string) {
  const other = await page.context().newPage();
  for (const tab of [page, other]) await tab.goto(url);
  await textsOf(page.getByRole("listitem")).toEqual([STATEMENT, STATEMENT, STATEMENT]);
  expect(await page.getByText(ARABIC).evaluate(runsLeftward)).toBe(true);
  await page.getByRole("radio", { name: "pass" }).first().check();
  await other.getByRole("radio", { name: "fail" }).last().check();
  await textOf(page.locator("output")).toBe("2 of 3 judged");
  await other.reload();
  await textOf(other.locator("output")).toBe("2 of 3 judged");
  await other.setViewportSize({ width: 360, height: 720 });
  expect(await other.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
}

test("a report's traces read as conversations, show what regressed, and take labels that judge-score reads", async () => {
  const { folder, run } = await orders();
  const report = `file://${folder.path("out/index.html")}`;
  const { page, problems } = await openAddress(report, (url) => url.startsWith(`file://${folder.root}`));
  await expectConversation(page, report);
  await expectRegression(page, report);
  await expectLabels(page, folder.path("labels.json"));
  expect((await run("judge-score out labels.json")).stdout.replace(/\s+/g, " ")).toMatch(
    /^labels\.json disagrees with 1 of 12 grades, and has not labelled 10, so agreement with the grader is at most 91\.7%\..* arabic new \d fail labels\.json pass: No date was promised .*judge-packet grader/,
  );

  await run("judge-packet grader out#new --output packet");
  await expectJudgingPage(page, `file://${folder.path("packet/share/index.html")}`);
  expect(problems).toEqual([]);
});
