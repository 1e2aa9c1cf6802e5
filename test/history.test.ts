import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { evalfarm } from "./support/cli.ts";
import { evalFolder, jsonl } from "./support/eval-folder.ts";
import { DIME_PRICES, echoCases, mockProvider, withProvider } from "./support/provider.ts";

const prices = ["b", "c"].map((name) => `${name} = { input = 5000, output = 10000 }\n`).join("");

test("a third model makes a third of the calls, and the runs are then found, followed and compared", async () => {
  const folder = evalFolder({
    "eval.toml": `name = "echo"\ncases = "cases.jsonl"\nrepeats = 2\nbudget_usd = 50\nrun = { model = "{model}", upstream = "anthropic", max_tokens = 5 }\n[matrix]\nmodel = ["dime", "b"]\n`,
    "cases.jsonl": jsonl(echoCases(3)),
    "operator.toml": DIME_PRICES + prices,
  });
  const git = (line: string) =>
    execFileSync("sh", ["-ec", `alias git='git -c user.name=t -c user.email=t@example.com'\n${line}`], {
      cwd: folder.root,
    });
  const [provider, moved] = [await mockProvider(), await mockProvider(() => ({ text: "wrong" }))];
  async function run(line: string, expected = 0, upstream = provider) {
    const { code, stdout, stderr } = await evalfarm(line.split(" "), {
      cwd: folder.root,
      ...withProvider(folder, upstream),
    });
    expect(code, stderr).toBe(expected);
    return { stdout, stderr };
  }
  git("git init -qb main; git add .; git commit -qm base");
  await run("sweep eval.toml --output runs/two --label team=a");
  const two = folder.json("runs/two/summary.json");
  expect(provider.billed).toHaveLength(12);

  git("git switch -qc more");
  folder.replace("eval.toml", '"b"]', '"b", "c"]');
  const dry = await run(`sweep eval.toml --reuse ${two.run_id.slice(0, 6)} --dry-run`);
  expect(dry.stdout).toContain(`Would reuse 12 attempts from ${two.run_id.slice(0, 8)}, saving $1.20`);
  await run("sweep eval.toml --reuse runs/two --output runs/three");
  expect(provider.billed).toHaveLength(18);
  const three = folder.json("runs/three/summary.json");
  expect(three).toMatchObject({ spend: { calls: 6, cost_usd: 0.6 }, reused: { saved_usd: 1.2 } });
  expect(three.variants.slice(0, 2)).toEqual(two.variants);
  expect(folder.rows("runs/three/attempts.jsonl").map(({ reused_from }) => reused_from)).toEqual([
    ...Array(12).fill(two.run_id),
    ...Array(6).fill(undefined),
  ]);
  await run("verify runs/three");

  const elsewhere = await run("sweep eval.toml --reuse runs/three --output runs/moved", 0, moved);
  expect([moved.billed.length, elsewhere.stderr]).toEqual([
    18,
    expect.stringContaining(": the upstream anthropic."),
  ]);

  const { runs } = JSON.parse((await run("runs list --name echo --label team=a --json")).stdout);
  expect(runs).toMatchObject([{ id: two.run_id, branch: "main", dirty: false, folder: "runs/two" }]);
  expect((await run("runs trend echo --branch more")).stdout).toMatch(
    /more +\w{7}-dirty +3 +0\.0% .* -100\.0/,
  );
  const { stderr } = await run("diff --baseline main runs/moved#b", 1);
  expect(stderr).toContain(`Baseline: ${two.run_id.slice(0, 8)}, main at `);
});
