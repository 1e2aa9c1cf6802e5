import { cpSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { openPage } from "../support/browser.ts";
import { evalfarm, sweep } from "../support/cli.ts";
import { triageExample } from "../support/climbs.ts";
import { type EvalFolder, shellEval } from "../support/eval-folder.ts";
import { DIME_PRICES, echoCases, mockProvider, withProvider } from "../support/provider.ts";
import { HOST_WORKER, sharedFarm } from "../support/shared-farm.ts";

const MARKUP = '</pre><img src="x" onerror="alert(1)">';
const judgeOf = (rule: string) =>
  `import json, sys\nrequest = json.load(sys.stdin)\nitem = request["item"]\nprint(json.dumps({"verdict": ${rule}}))\n`;
const JUDGE_CONFIG =
  'command = ["{python}", "{config_dir}/judge.py"]\nmodel = "scripted"\n[sandbox]\ndriver = "bubblewrap"';

function commandIn(folder: EvalFolder, options = {}) {
  return (line: string) => evalfarm(line.split(" "), { cwd: folder.root, ...options });
}

/** Ten cases, of which variant `good` passes all and `bad` none. */
async function twoVariants() {
  const app = `[ "$1" = good ] && cat || echo '${MARKUP}'`;
  const folder = shellEval(app, echoCases(10), '[matrix]\nskill = ["bad", "good"]', {
    "judge.toml": JUDGE_CONFIG,
  });
  folder.replace("eval.toml", '"app.sh"]', '"app.sh", "{skill}"]');
  await sweep(folder);
  return folder;
}

test("the three judging commands work with their defaults, a judge sees one blind item and no key, and one that always picks A fails the gate", async () => {
  const folder = triageExample();
  const run = commandIn(folder);
  await run("hillclimb-run eval.toml --output runs/climb --driver bubblewrap");
  folder.write("judge.toml", JUDGE_CONFIG);
  folder.write("judge.py", judgeOf('"A" if item["output_a"].strip() == item["expected"] else "B"'));

  expect(
    (
      await run(
        "judge-packet pairwise runs/climb/results/00-baseline.json runs/climb/results/05.json --output runs/ab",
      )
    ).code,
  ).toBe(0);
  expect(
    (await run("judge-run runs/ab --config judge.toml --output runs/ab-verdicts.json --trust-local")).code,
  ).toBe(0);
  expect(await run("judge-score runs/ab runs/ab-verdicts.json --require-current-preferred")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^The current result is preferred\. scripted chose it in 9 of 9/),
  });

  cpSync(folder.path("runs/ab/key.json"), folder.path("copy-of-key.json"));
  cpSync(folder.path("runs/climb/results/05.json"), folder.path("after.json"));
  const look =
    'import glob\nprint(json.dumps({"verdict": "a", "reason": json.dumps([sorted(request), sorted(item), sorted(glob.glob("**/*.json", recursive=True))])}))';
  folder.write("judge.py", judgeOf('"A"') + look);
  await run("judge-run runs/ab --config judge.toml --output runs/lazy.json");
  expect(JSON.parse(folder.json("runs/lazy.json").verdicts["item-0001"].reason)).toEqual([
    ["allowed_verdicts", "instructions", "item", "mode"],
    ["expected", "input", "output_a", "output_b"],
    ["split.json"],
  ]);
  expect(await run("judge-score runs/ab runs/lazy.json --require-current-preferred")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/is biased by position[^]*position_bias/),
  });
});

test("a model's replies that never parse leave 7 of 8 with 2 unassessed, and a resume judges only those", async () => {
  let isMended = false;
  const provider = await mockProvider(({ prompt }) => {
    const n = Number(JSON.parse(prompt).input.slice(4));
    return {
      text:
        n >= 8 && !isMended
          ? "Hard to say."
          : `Well. {"reason": "r", "verdict": "${n === 7 ? "fail" : "pass"}"}`,
    };
  });
  const folder = await twoVariants();
  folder.write("operator.toml", DIME_PRICES);
  folder.write("judge.toml", 'model = "dime"\nupstream = "anthropic"\n[sandbox]\ndriver = "bubblewrap"');
  const run = commandIn(folder, withProvider(folder, provider));
  await run("judge-packet grader out#good --output packet");
  const dryRun = async (flags: string) =>
    JSON.parse((await run(`judge-run packet --config judge.toml --dry-run --json${flags}`)).stdout);
  expect(await dryRun("")).toMatchObject({ items: 10, estimate: { cost_usd: null, unknown: ["the judge"] } });

  expect((await run("judge-run packet --config judge.toml --output verdicts.json")).stdout).toContain(
    "8 verdicts in verdicts.json, with 2 unassessed",
  );
  expect(provider.calls).toHaveLength(8 + 2 * 3);
  expect((await run("judge-score packet verdicts.json")).stdout).toMatch(
    /^dime passed 7 of 8.*with 2 unassessed[^]*c7 +pass +fail: r/,
  );

  cpSync(folder.path("verdicts.json"), folder.path("copy.json"));

  isMended = true;
  expect((await run("judge-run packet --config judge.toml --output verdicts.json")).stderr).toContain(
    "--resume",
  );
  await run("judge-run packet --config judge.toml --output verdicts.json --resume");
  expect([provider.calls.length, (await run("judge-score packet verdicts.json")).stdout]).toEqual([
    16,
    expect.stringContaining("passed 9 of 10"),
  ]);

  expect(await dryRun("")).toMatchObject({ items: 10, estimate: { cost_usd: 1, from: ["packet"] } });
  expect(await dryRun(" --output copy.json --resume")).toMatchObject({
    items: 2,
    estimate: { cost_usd: 0.2 },
  });
  expect(await dryRun(" --output verdicts.json --resume")).toMatchObject({
    items: 0,
    estimate: { seconds: 0 },
  });
  expect(provider.calls).toHaveLength(16);

  symlinkSync("copy.json", folder.path("link.json"));
  expect((await run("judge-run packet --config judge.toml --output link.json --resume")).code).toBe(0);
  expect(folder.json("link.json").verdicts).toEqual(folder.json("verdicts.json").verdicts);

  expect(await run("judge-score packet verdicts.json copy.json")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("copy.json comes from the same run as verdicts.json"),
  });
  await run("judge-run packet --config judge.toml --output second.json");
  expect(JSON.parse((await run("judge-score packet verdicts.json second.json --json")).stdout)).toMatchObject(
    {
      between_judges: [{ count: 10, of: 10 }],
      findings: [],
    },
  );
});

test("a person judges on the offline page, and is compared with a judge that ran detached on a farm", async () => {
  const folder = await twoVariants();
  const run = commandIn(folder);
  await run("judge-packet pairwise out#bad out#good --output packet");
  const { page, problems } = await openPage(folder.path("packet/share/index.html"));
  for (const item of await page.locator("fieldset").all()) {
    const [a] = await item.locator(".sides pre").allTextContents();
    await item.getByRole("radio", { name: a!.startsWith("word") ? "A" : "B", exact: true }).check();
  }
  await page.reload();
  expect(await page.locator("output").textContent()).toBe("10 of 10 judged");
  expect([await page.locator("img").count(), await page.getByText(MARKUP).count()]).toEqual([0, 10]);
  await page.getByLabel("Your name").fill("the tester");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Save verdicts" }).click(),
  ]);
  await download.saveAs(folder.path("person.json"));
  expect(problems).toEqual([]);

  const farm = await sharedFarm();
  await farm.addWorker(...HOST_WORKER);
  folder.write("judge.py", judgeOf('"A" if item["output_a"].startswith("word") else "B"'));
  const id = (
    await farm.command(folder, "judge-run packet --config judge.toml --detach".split(" "))
  ).stdout.trim();
  await farm.command(folder, ["runs", "watch", id]);
  await farm.command(folder, ["runs", "fetch", id, "--output", "model.json"]);

  const { code, stdout } = await run(
    "judge-score packet person.json model.json --require-current-preferred --json",
  );
  expect([code, JSON.parse(stdout)]).toMatchObject([
    0,
    {
      judges: [{ name: "the tester", kind: "person", preference: { count: 10 } }, { kind: "model" }],
      between_judges: [{ count: 10, of: 10 }],
    },
  ]);
  expect(await run("judge-score packet person.json model.json ./person.json")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("./person.json is given twice"),
  });
  await run("judge-packet pairwise out#bad out#good --output another");
  expect(await run("judge-score another person.json")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("another packet"),
  });
});
