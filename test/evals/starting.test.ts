import { spawnSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { openPage } from "../support/browser.ts";
import { COMMAND, evalfarm } from "../support/cli.ts";
import { evalFolder, jsonl, range } from "../support/eval-folder.ts";
import { mockProvider } from "../support/provider.ts";

const MEDIAN = "```python\nfrom statistics import median\n```";

test.each([
  ["classification", "", 4 / 6],
  ["classification", " --model gpt-5-mini --upstream openai", 2 / 6],
  ["rubric", " --model claude-sonnet-5-5", 1],
  ["coding", " --model claude-sonnet-5-5", 1 / 3],
  ["suite", "", 2 / 4],
])("eval-init --kind %s%s writes an eval that runs", async (kind, flags, pass_rate) => {
  const provider = await mockProvider(({ sent }) => ({
    text: sent.includes("You check one statement")
      ? '{"verdict": "pass"}'
      : sent.includes("You fix code")
        ? MEDIAN
        : "Billing.",
  }));
  const folder = evalFolder();
  const run = (line: string) => evalfarm(line.split(" "), { cwd: folder.root, env: provider.env });
  expect((await run(`eval-init new --kind ${kind}${flags}`)).code).toBe(0);
  expect(await run("sweep new/eval.toml --output out --driver bubblewrap")).toMatchObject({ code: 0 });
  expect(folder.json("out/summary.json").variants).toMatchObject([{ pass_rate, unassessed: 0 }]);
  expect(await run("hillclimb-run new/eval.toml --dry-run")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Time: up to about .*, and unknown for the proposer/),
  });
});

test("on a terminal it asks, and elsewhere it writes a prompt or names the missing flag", async () => {
  const folder = evalFolder({ "tickets.csv": 'Subject line;Team\nhello;"a ""b"""\nbye;c\n' });
  const run = (line: string) => evalfarm(line.split(" "), { cwd: folder.root });
  await run("eval-init plain");
  expect(folder.read("plain/eval.toml")).toMatch(/^run = .*system = "prompt.md"[^]*^model = \["claude-/m);
  expect(readdirSync(folder.path("plain/workspace"))).toEqual(["prompt.md"]);
  expect((await run("eval-init new --kind classification --cases tickets.csv")).stderr).toContain(
    "--input-column",
  );
  expect(existsSync(folder.path("new"))).toBe(false);

  const input = "what?\n1\ntickets.csv\nnone\nsubject line\nTeam\n";
  const asked = spawnSync("script", ["-qec", `node ${COMMAND} eval-init new`, "/dev/null"], {
    cwd: folder.root,
    input,
    encoding: "utf8",
    timeout: 120_000,
  });
  expect([asked.status, asked.stdout]).toEqual([0, expect.stringContaining("2 cases and 2 labels")]);
  expect(folder.read("new/workspace/labels.txt")).toBe('a "b"\nc\n');
  expect(JSON.parse((await run("sweep new/eval.toml --dry-run --json")).stdout).cases).toBe(2);
  expect((await run("eval-init new --kind suite")).stderr).toContain("not an empty folder");
});

test.each([
  ["eval-init new --kind rubric --cases c.csv", 0, "the judge gets no reference"],
  ["eval-init new --kind coding --cases c.csv", 0, "no tests yet"],
  [
    "eval-init new --kind classification --cases c.csv --expected-column Team",
    2,
    'starts "hello", has no label',
  ],
  ["eval-init it's --kind suite", 0, String.raw`sweep 'it'\''s/eval.toml'`],
  [
    "review-inputs c.csv --expected-column gold",
    2,
    "among Question, Model answer, Team. Correct --expected-column",
  ],
  ["review-inputs c.csv --expected-column question", 2, "both the input and the expected answer"],
  ["review-inputs eval.toml --input-column Question", 2, "set [columns] in eval.toml"],
  ["review-inputs odd.csv", 2, "no input column among a, b. Name it with --input-column"],
])("%s exits with %i and says: %s", async (line, exit, says) => {
  const folder = evalFolder({ "c.csv": "Question,Model answer,Team\nhello,hi,\n", "odd.csv": "a,b\n1,2\n" });
  const { code, stdout, stderr } = await evalfarm(line.split(" "), { cwd: folder.root });
  expect([code, stdout + stderr]).toEqual([exit, expect.stringContaining(says)]);
});

test("review-inputs shows every input as text, and keeps duplicates and groups on one side", async () => {
  const markup = '<img src="x" onerror="alert(1)">';
  const cases = [
    ...range(60).map((n) => ({
      id: `c${n}`,
      text: `ticket ${n}`,
      label: n % 3 === 0 ? "rare" : "usual",
      group: n < 4 ? "thread" : null,
      tags: ["mail"],
      source: "production",
    })),
    { id: "twin", text: "Ticket  9", label: "rare" },
    { id: "markup", text: markup, label: "usual" },
  ];
  const folder = evalFolder({ "cases.jsonl": jsonl(cases) });
  const { code, stdout } = await evalfarm("review-inputs cases.jsonl --output review --seed 3".split(" "), {
    cwd: folder.root,
  });
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(
      /^62 cases.* By source: 60 production, 2 unstated[^]*duplicate_inputs.*Cases: twin "Ticket 9", c9 "ticket 9"/,
    ),
  ]);

  const { page, problems } = await openPage(folder.path("review/index.html"));
  const rows = await page
    .locator("tr:has(td)")
    .evaluateAll((found) => found.map((row) => [...row.children].map((cell) => cell.textContent)));
  const splitOf = (id: string) => rows.find((row) => row[0] === id)![6];
  expect([rows.length, rows[0]![0], rows[2]!.slice(0, 6), rows.at(-1)![1], problems]).toEqual([
    62,
    "twin",
    ["c0", "ticket 0", "rare", "mail", "production", "thread"],
    markup,
    [],
  ]);
  expect([new Set(["c0", "c1", "c2", "c3"].map(splitOf)).size, splitOf("twin")]).toEqual([1, splitOf("c9")]);
  expect(folder.json("review/split.json").sealed).toEqual(
    rows.filter((row) => row[6] === "sealed").map(([id]) => id),
  );
});
