import { expect, test } from "vitest";
import { openAddress, rowsOf, textOf, textsOf } from "../support/browser.ts";
import { shellEval } from "../support/eval-folder.ts";
import { ADMIN_TOKEN, HOST_WORKER, sharedFarm } from "../support/shared-farm.ts";

function sweepOf(models: string[], broken: string) {
  const app = `[ "$1" = ${broken} ] && echo wrong || echo right`;
  const folder = shellEval(
    app,
    [{ input: "a", expected: "right" }],
    `[matrix]\nmodel = ${JSON.stringify(models)}`,
  );
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{model}"');
  return folder;
}

test("the dashboard gates each variant by name, and one alone where it is chosen", async () => {
  const farm = await sharedFarm();
  const [{ page, problems }] = await Promise.all([
    openAddress(farm.url, (requested) => requested.startsWith(`${farm.url}/`)),
    farm.addWorker(...HOST_WORKER),
  ]);
  const ids = [
    await farm.detach(sweepOf(["large", "small"], "none")),
    await farm.detach(sweepOf(["small", "large"], "large")),
  ];
  await page.getByLabel("Token").fill(ADMIN_TOKEN);
  await page.keyboard.press("Enter");
  for (const id of ids) {
    const row = rowsOf(page, "Runs").filter({ hasText: id.slice(0, 8) });
    await textOf(row).toContain("complete");
    await row.getByRole("link", { name: "Compare" }).click();
  }

  await textOf(page.getByRole("group", { name: "Current" })).toContain("worst of 2: 0.0% · best: small");
  await textOf(page.locator(".sentence")).toMatch(/^The gate fails: .* from 100\.0% to 0\.0%/);
  await textsOf(rowsOf(page, "Variants")).toEqual([
    expect.stringMatching(/^small .*passes/),
    expect.stringMatching(/^large .*fails/),
  ]);
  await rowsOf(page, "Checks that changed").getByRole("link").click();
  await textOf(page.getByRole("dialog")).toMatch(/✓ passed .*Output right .*✗ failed .*Output wrong /);
  await page
    .locator("dialog article")
    .last()
    .getByRole("button", { name: "I disagree with this grade" })
    .click();
  await textOf(page.getByRole("dialog")).toContain(`run evalfarm judge-score ${ids[1]} --farm ${farm.url}`);
  const { secret } = await farm.api("/tokens", { name: "second", role: "admin", projects: [] });
  const { trace } = await farm.api(`/runs/${ids[1]}/previews?column=large`);
  await fetch(`${farm.url}/v1/${trace.replace("/attempt?", "/labels?")}`, {
    method: "PUT",
    headers: { authorization: `Bearer ${secret}`, "content-type": "application/json" },
    body: JSON.stringify({ verdict: "fail", note: "It is wrong" }),
  });
  await page.reload();
  await textOf(page.getByRole("dialog")).toMatch(
    /You: this should pass\..*second: this should fail\. It is wrong/,
  );
  const scored = await farm.command(sweepOf([], ""), ["judge-score", ids[1]!.slice(0, 8), "--json"]);
  expect(JSON.parse(scored.stdout)).toMatchObject({
    judges: [
      { name: "admin", wrong_fails: 1, agreement_at_most: 0.5 },
      { name: "second", agreed: 1 },
    ],
    between_judges: [{ count: 0, of: 1 }],
  });
  const copy = sweepOf([], "");
  for (const _ of ["first", "again"]) await farm.command(copy, ["runs", "fetch", ids[1]!, "--output", "out"]);
  expect(copy.rows("out/labels.jsonl").map(({ by }) => by)).toEqual(["admin", "second"]);
  await page.keyboard.press("Escape");

  await page.getByLabel("Current variant").selectOption("small");
  await textOf(page.locator(".sentence")).toMatch(/^The gate passes/);
  expect(problems).toEqual([]);
});
