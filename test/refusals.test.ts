import { mkdirSync, readFileSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type Launch, climb, evalfarm, sweep } from "./support/cli.ts";
import { COLOUR_CASES, colourClimb, triageExample } from "./support/climbs.ts";
import { type EvalFolder, jsonl, range, shellEval } from "./support/eval-folder.ts";

function contentsOf({ root }: EvalFolder) {
  const paths = readdirSync(root, { recursive: true, encoding: "utf8" });
  return Object.fromEntries(
    paths.map((path) => [
      path,
      statSync(join(root, path)).isFile() && readFileSync(join(root, path), "utf8"),
    ]),
  );
}

const append = (text: string) => (folder: EvalFolder) =>
  folder.write("eval.toml", `${folder.read("eval.toml")}\n${text}`);
const replace = (before: string, after: string) => (folder: EvalFolder) =>
  folder.replace("eval.toml", before, after);
const noEngine = (folder: EvalFolder): Launch => ({
  env: { DOCKER_HOST: `unix://${folder.path("none.sock")}` },
});

interface Refusal {
  name: string;
  spoil?: (folder: EvalFolder) => void;
  flags?: string[];
  launch?: (folder: EvalFolder) => Launch;
  /** The cause, then the fix. */
  says: RegExp;
}

test.each<Refusal>([
  { name: "TOML that does not parse", spoil: append("seed = = 1"), says: /eval\.toml.*line \d+/ },
  { name: "an unknown key", spoil: append("stall_afterr = 2"), says: /stall_afterr.*stall_after\b/ },
  { name: "a wrong value", spoil: append('[sandbox]\nmemory = "lots"'), says: /memory.*"2g"/ },
  {
    name: "an unknown placeholder",
    spoil: replace('"app.sh"', '"app.sh", "{modle}"'),
    says: /\{modle\}.*\{python\}/,
  },
  { name: "no proposer", spoil: replace("propose =", "# propose ="), says: /needs a proposer\. Add/ },
  { name: "a missing case file", spoil: replace("cases.jsonl", "gone.jsonl"), says: /gone\.jsonl.*path/ },
  { name: "a missing split file", spoil: append('held_out = "gone.json"'), says: /gone\.json.*path/ },
  {
    name: "a missing workspace",
    spoil: replace('"workspace"', '"gone"'),
    says: /"gone" is not a folder.*Create it/,
  },
  {
    name: "a missing script",
    spoil: replace('"app.sh"', '"gone.sh"'),
    says: /gone\.sh, which is missing.*correct the command/,
  },
  {
    name: "a duplicate case id",
    spoil: (folder) => folder.write("cases.jsonl", jsonl([...COLOUR_CASES, COLOUR_CASES[0]!])),
    says: /tuning-red-0/,
  },
  {
    name: "a case with no answer",
    spoil: (folder) => folder.write("cases.jsonl", jsonl([...COLOUR_CASES, { id: "bare", input: "x" }])),
    says: /"bare".*no expected answer\. Add one/,
  },
  {
    name: "a split entry that matches nothing",
    spoil: (folder) => {
      append('held_out = "split.json"')(folder);
      folder.write(
        "split.json",
        '{"schema_version": "evalarc.case-split.v1", "held_out": ["held*", "hlod*"]}',
      );
    },
    says: /"hlod\*" matches no case\. Correct or remove it/,
  },
  {
    name: "held-out text in the workspace",
    spoil: (folder) =>
      folder.write("workspace/data/old.json", JSON.stringify({ q: COLOUR_CASES[2]!.input.toUpperCase() })),
    says: /data\/old\.json holds.*held_out-red-2.*ignore = \["data\/old\.json"\]/,
  },
  {
    name: "a matrix with no choice",
    spoil: append('[matrix]\nmodel = ["a", "b"]'),
    says: /one variant.*--variant: a, b/,
  },
  {
    name: "a copy of the case file in the workspace",
    spoil: (folder) => folder.write("workspace/backup.txt", folder.read("cases.jsonl")),
    says: /backup\.txt is a copy of the case file.*ignore = /,
  },
  {
    name: "a proposer that cannot see its own script",
    spoil: append('propose_sees = ["app.sh"]'),
    says: /propose\.sh.*propose_sees/,
  },
  {
    name: "a missing program",
    spoil: replace('run = ["sh"', 'run = ["pythn"'),
    says: /no program "pythn".*Correct the command/,
  },
  { name: "a bad flag", flags: ["--repeats", "0"], says: /--repeats.*from 1/ },
  {
    name: "a missing engine",
    flags: ["--driver", "docker"],
    launch: noEngine,
    says: /none\.sock.*(start|DOCKER_HOST)/i,
  },
  {
    name: "no driver at all",
    flags: ["--driver", "auto"],
    launch: (folder) => ({ env: { ...noEngine(folder).env, PATH: folder.path("workspace") } }),
    says: /none\.sock.*install.*bubblewrap/is,
  },
  {
    name: "a named image on bubblewrap",
    spoil: append('[sandbox]\nimage = "python:3"'),
    says: /python:3.*docker/i,
  },
  {
    name: "a full output folder",
    spoil: (folder) => folder.write("out/loop.json", "mine"),
    says: /out is not empty.*Choose a new/,
  },
  {
    name: "an output that is a file",
    spoil: (folder) => folder.write("out", "mine"),
    says: /out is a file.*new or empty folder/,
  },
  { name: "nothing to resume", flags: ["--resume"], says: /no run to resume.*leave out --resume/ },
])("$name gives exit 2 and one message, and changes nothing", async ({ spoil, flags = [], launch, says }) => {
  const folder = colourClimb(["echo red >> prompt.md"]);
  spoil?.(folder);
  const before = contentsOf(folder);

  const { code, stdout, stderr } = await climb(folder, flags, launch?.(folder));

  const message = stderr.replace(/^Driver: .*\n/, "");
  expect(message.split(/^evalfarm: /m)).toEqual(["", expect.any(String)]);
  expect(message).toMatch(says);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(contentsOf(folder)).toEqual(before);
});

test("a missing config is named", async () => {
  const { code, stderr } = await evalfarm(["sweep", "gone.toml", "--output", "out"], {
    cwd: shellEval("cat", []).root,
  });
  expect({ code, stderr }).toEqual({
    code: 2,
    stderr: expect.stringMatching(/^evalfarm: [^\n]*gone\.toml[^\n]*\n$/),
  });
});

test("a suite's split entry that matches nothing stops the run after the baseline", async () => {
  const folder = triageExample();
  folder.replace("split.json", '"h*"', '"h*", "x9"');
  const { code, stdout, stderr } = await climb(folder);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr.match(/^evalfarm: .*/gm)).toEqual([
    expect.stringMatching(/"x9" matches no case\. Correct or remove it/),
  ]);
});

test.each([
  ["16k", "bubblewrap"],
  ["120k", "bubblewrap"],
  ["300k", "docker"],
  ["1m", "bubblewrap"],
  ["3m", "bubblewrap"],
])("an output folder on a disk of %s that fills up gives exit 2 and the fix, on %s", async (size, driver) => {
  const folder = shellEval(
    "head -c 100000 /dev/urandom | base64",
    range(12).map((index) => ({ input: `${index}`, expected: "x" })),
  );
  mkdirSync(folder.path("out"));
  const mount = `mount -t tmpfs -o size=${size} tmpfs out && exec "$@"`;
  const unshare =
    process.getuid?.() === 0 ? ["unshare", "--mount"] : ["unshare", "--mount", "--map-root-user"];

  const { code, stderr } = await sweep(folder, ["--driver", driver], {
    through: [...unshare, "sh", "-c", mount, "sh"],
  });

  expect(code).toBe(2);
  expect(stderr.match(/^evalfarm: .*/gm)).toEqual([expect.stringMatching(/disk is full\. Free some space/)]);
});

test("doctor tries each driver, and says how to fix what is missing", async () => {
  const healthy = await evalfarm(["doctor", "--json"]);
  expect(healthy.code).toBe(0);
  expect(JSON.parse(healthy.stdout)).toMatchObject({
    ready: true,
    driver: "docker",
    checks: [{ ok: true }, { ok: true }, { ok: true }],
  });
  expect(healthy.stderr.match(/ran a command/g)).toHaveLength(2);

  const folder = shellEval("cat", []);
  symlinkSync("/bin/sh", folder.path("workspace/sh"));
  const { code, stdout } = await evalfarm(["doctor"], {
    env: { ...noEngine(folder).env, PATH: folder.path("workspace") },
  });
  expect(code).toBe(2);
  expect(stdout).toMatch(
    /NO {2}docker[^]*NO {2}bubblewrap.*install bubblewrap[^]*NO {2}redis.*install redis-server[^]*Not ready/,
  );

  const forPods = await evalfarm(["doctor", "--driver", "kubernetes"], { env: noEngine(folder).env });
  expect(forPods.stdout).toMatch(/NO {2}kubernetes.*\nNot ready: a run needs a driver/);
});
