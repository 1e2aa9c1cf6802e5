import { parse } from "csv-parse/sync";
import type { Locator, Page } from "playwright-core";
import { expect, test } from "vitest";
import { expectAccessible, listedCases, openPage, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { climb, evalfarm, sweep } from "../support/cli.ts";
import { type EvalFolder, range, shellEval } from "../support/eval-folder.ts";

const [PROTO, MARKUP, SECRET] = ["__proto__", "<img src=x>", "unicorn"];
const LONG_CHECK = `=a; ${"long name ".repeat(9)}`.trim();

/** Each case's expected label, tags, and the answers of the variant `old` in its two repeats. `new` is always right. */
const CASES = [
  ["cat", [PROTO], "cat cat"],
  ["cat", [PROTO, MARKUP], "cat dog"],
  ["dog", [MARKUP], "dog crash"],
  ["dog", [], "crash crash"],
  [PROTO, [], "cat ???"],
  [SECRET, [], `${SECRET} ${SECRET}`],
] as const;

const APP = `read -r n right first second; answer=$first
[ $3 = 1 ] || answer=$second
[ $2 = old ] || answer=$right
[ $answer != crash ] || exit 1
printf '{"output": "%s", "metrics": {"margin": %s}}' $answer $((n - 2)) > $1`;

const GRADERS = `repeats = 2
[matrix]
model = ["old", "new"]
[[graders]]
name = "intent"
check = "label"
weight = 3
[[graders]]
name = "${LONG_CHECK}"
pattern = "^[a-z_]+$"
required = true`;

function classifier() {
  const cases = CASES.map(([expected, tags, answers], index) => ({
    id: String(index),
    input: `${index} ${expected} ${answers}`,
    expected,
    tags,
    split: expected === SECRET ? "held_out" : "tuning",
  }));
  const folder = shellEval(APP, cases, GRADERS);
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{output}", "{model}", "{repeat}"');
  return folder;
}

function figure(page: Page, table: string, row: string, column: string) {
  const header = page.getByRole("rowheader", { name: row, exact: true });
  return rowsOf(page, table).filter({ has: header }).locator(`[data-name^="${column}"] a`);
}

async function expectLeadsTo(link: Locator, text: string, ids: string, attempts: number) {
  await textOf(link).toBe(text);
  await link.click();
  const cases = link.page().getByRole("region", { name: "Cases" });
  await textOf(cases.getByRole("status")).toContain(`with the ${attempts} attempt`);
  await listedCases(link.page()).toEqual(ids.split(""));
}

async function expectFiguresLeadToAttempts(page: Page) {
  const slice = (name: string) => figure(page, "By check, metric and tag", name, "old");
  // A crash fails every check, and has no metric.
  await expectLeadsTo(slice("check intent"), "50.0%", "012345", 12);
  await expectLeadsTo(slice("metric margin"), "0.4", "01245", 9);
  await expectLeadsTo(slice(`check ${LONG_CHECK}`), "66.7%", "012345", 12);
  await expectLeadsTo(slice(`tag ${PROTO}`), "81.3%", "01", 4);
  await expectLeadsTo(slice(`tag ${MARKUP}`), "56.3%", "12", 4);
  await expectLeadsTo(figure(page, "Changes by slice", "check intent", "Cases that rose"), "4", "1234", 16);
  await expectLeadsTo(figure(page, "By label", "dog", "Precision"), "50.0%", "12", 2);
  await expectLeadsTo(figure(page, "By label", "dog", "Recall"), "25.0%", "23", 4);
  await expectLeadsTo(figure(page, "By label", "dog", "F1"), "33.3%", "123", 5);
  await expectLeadsTo(figure(page, "Confusion matrix", "dog", "(no label)"), "3", "23", 3);
  await expectLeadsTo(figure(page, "Confusion matrix", PROTO, "cat"), "1", "4", 1);

  // The filter is in the URL, and the trace is of the attempt that the figure counts.
  await page.reload();
  await rowsOf(page, "Cases").locator("a.badge").click();
  await textOf(page.getByRole("dialog")).toMatch(
    /Repeat 1: failed ✗ failed score 25\.0% .*Output cat .*fail intent weight 3 .*pass =a; .* required I disagree with this grade I agree Metrics margin: 2$/,
  );
  await page.keyboard.press("Escape");
}

async function expectExports(folder: EvalFolder) {
  await evalfarm(["export", "out", "--csv", "a.csv", "--junit", "a.xml"], { cwd: folder.root });
  const [header, first]: string[][] = parse(folder.read("a.csv"), { bom: true });
  expect(header!.slice(16)).toEqual([
    "stop_reason",
    "score",
    "tags",
    `check:${LONG_CHECK}`,
    "check:intent",
    "metric:margin",
  ]);
  expect(first!.slice(17)).toEqual(["1", PROTO, "1", "1", "-2"]);
  expect(folder.read("a.csv")).toContain(`,"check:${LONG_CHECK}",`);
  expect(folder.read("a.csv")).toContain(",-2\r\n");
  expect(folder.read("a.xml")).toContain('<property name="metric:margin" value="-2"/>');
}

test("each figure by check, metric, tag and label leads to the attempts that it counts", async () => {
  const folder = classifier();
  const { stdout } = await sweep(folder);
  expect(stdout).toMatch(/^variant +score \(95% interval\) +pass rate .*\nold +54\.2% \(.*\) +58\.3% /);
  expect(stdout).toMatch(/\ntag __proto__ +2 +81\.3% \(/);
  expect(stdout).toContain("For scale: the most common answer scores 50.0% and an empty answer scores 0.0%");
  expect(stdout + folder.read("out/summary.md")).not.toContain(SECRET);

  const { page, problems } = await openPage(folder.path("out/index.html"));
  await textsOf(rowsOf(page, "Variants").locator('[data-name^="Score"]')).toEqual([
    expect.stringMatching(/^54\.2% .* pass rate 58\.3%$/),
    expect.stringMatching(/^100\.0% \S+ to \S+$/),
  ]);
  await expectFiguresLeadToAttempts(page);
  await page.getByRole("button", { name: "Clear" }).click();
  await page.getByLabel("Variant", { exact: true }).selectOption("old");
  await page.getByLabel("Sort").selectOption("-metric:margin");
  await listedCases(page).toEqual("542103".split(""));
  await page.getByLabel("Sort").selectOption("score");
  await listedCases(page).toEqual("342105".split(""));
  expect(await page.locator("main").textContent()).not.toContain(SECRET);
  await expectAccessible(page);
  expect([await page.locator("img").count(), problems]).toEqual([0, []]);

  await expectExports(folder);
  const trace = await evalfarm(["trace", "out", "4", "--variant", "old"], { cwd: folder.root });
  expect(trace.stdout).toMatch(
    /: failed, score 25\.0%\n.*intent: fail \(weight 3\).*pass \(required\)\n--- metrics\nmargin: 2/s,
  );
});

const GUARDED = `allow = ["prompt.md"]
propose = ["sh", "-c", "sed -n {iteration}p edits > prompt.md"]
max_iterations = 2
objective = { metric = "words", direction = "min" }
guardrails = [{ check = "no_pii" }, { check = "answers", max_drop = 0.01 }]
graders = [{ name = "answers", check = "contains" }, { name = "no_pii", pattern = "^[^@]*$" }]`;

test("a climb's report charts its metric, and shows the guardrail that rolled an edit back", async () => {
  const app = `read -r n; read -r words answer < prompt.md; [ $n -lt 2 ] || answer=ok
printf '{"output": "%s", "metrics": {"words": %s}}' $answer $words > $1`;
  const cases = range(8).map((n) => ({
    id: `c${n}`,
    input: `${n}`,
    expected: "ok",
    split: n < 2 ? "tuning" : "held_out",
  }));
  const folder = shellEval(app, cases, GUARDED, {
    "workspace/prompt.md": "90 ok\n",
    "workspace/edits": "10 ok@mail\n50 ok\n",
  });
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{output}"');
  const { stdout } = await climb(folder);
  expect(stdout).toContain(
    "1. rollback_guardrail (words: tuning -80, held out -80)\n2. keep (words: tuning -40, held out -40)",
  );

  const { page, problems } = await openPage(folder.path("out/index.html"));
  await textOf(page.locator(".sentence")).toMatch(
    /^Do not merge: a guardrail blocks it, though words on 6 held-out cases fell from 90 to 50/,
  );
  await textsOf(rowsOf(page, "Guardrails").locator(".badge")).toEqual(["✓ held", "✗ not bounded"]);
  await textsOf(rowsOf(page, "Guardrails of step 2").locator(".badge")).toEqual([
    "✓ held",
    "not bounded yet",
  ]);
  const chart = page.getByRole("img", { name: "Tuning words against attempts spent" });
  expect(await chart.getAttribute("aria-label")).toContain(
    "baseline: 90, kept; step 1: 10, rolled back; step 2: 50, kept.",
  );

  const breach = rowsOf(page, "Guardrails of step 1").first();
  await textOf(breach).toBe("check no_pii ✗ breached 100.0% 75.0% 0.0% c0 c1");
  await breach.getByRole("link", { name: "c1" }).click();
  await textOf(page.getByRole("dialog")).toMatch(
    /Output ok .*✓ pass no_pii .*Output ok@mail .*✗ fail no_pii/,
  );
  expect(problems).toEqual([]);
});
