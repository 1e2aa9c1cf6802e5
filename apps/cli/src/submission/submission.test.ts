import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { runKindOf, runSpecSchema, subjectTraits } from "@evalfarm/protocol";
import { describe, expect, onTestFinished, test } from "vitest";
import { type SubmissionFlags, prepareSubmission, windowFor } from "./submission.ts";

const RUN = 'cases = "cases.jsonl"\nrun = ["sh", "app.sh"]\n';
const SUITE = 'evaluate = ["sh", "app.sh", "{output}"]\n';
const CLIMB = 'allow = ["prompt.md"]\npropose = ["true"]\n';
const CASES = Array.from({ length: 12 }, (_, n) => ({
  id: `c${n}`,
  input: `${n} + 1`,
  expected: `${n + 1}`,
}));

function project(config: string, files: Record<string, string> = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "submission-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const all = {
    "eval.toml": `workspace = "w"\n${config}`,
    "cases.jsonl": CASES.map((item) => JSON.stringify(item)).join("\n"),
    "w/app.sh": "",
    "w/prompt.md": "",
    ...files,
  };
  for (const [name, text] of Object.entries(all)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  const prepare = (kind: "sweep" | "climb", flags: SubmissionFlags = {}) =>
    prepareSubmission(kind, join(root, "eval.toml"), flags);
  return { root, prepare };
}

describe("a config becomes a spec that the API accepts", () => {
  test.each([
    ["run", RUN, { repeats: 3, timeout_seconds: 60 }, false],
    ["evaluate", SUITE, { repeats: 1, timeout_seconds: 3600 }, true],
  ])("with the defaults of the %s form", async (_, config, defaults, gradesItself) => {
    const { spec } = await project(config).prepare("sweep");

    expect(runSpecSchema.parse(spec)).toMatchObject(defaults);
    expect(runKindOf(spec)).toEqual({ name: "sweep" });
    expect(subjectTraits(spec).gradesItself).toBe(gradesItself);
  });

  test("with flags overriding the config", async () => {
    const config = `${RUN}repeats = 5\n[matrix]\nmodel = ["a", "b"]`;
    const { spec, cases } = await project(config).prepare("sweep", {
      repeats: 2,
      variant: "b",
      case: ["c1*"],
    });

    expect(spec).toMatchObject({ repeats: 2, variants: [{ values: { model: "b" } }] });
    expect(cases?.map(({ id }) => id)).toEqual(["c1", "c10", "c11"]);
  });

  test("with a split for a climb that names none", async () => {
    const { spec, cases } = await project(RUN + CLIMB).prepare("climb");

    expect(runKindOf(spec).name).toBe("hillclimb-run");
    expect(new Set(cases?.map(({ split }) => split))).toContain("held_out");
    expect(spec.choices?.is_split_drawn).toBe(true);
  });

  test("in which the proposer inherits the app's variables, except credentials", async () => {
    const env = `[sandbox]\nenv = { REGION = "eu", API_KEY = "sk-ant-api03-${"k9Z".repeat(12)}" }`;
    const { spec } = await project(RUN + CLIMB + env).prepare("climb");

    expect(spec.climb?.propose_sandbox.env).toEqual({ REGION: "eu" });
  });
});

test.each<[string, "sweep" | "climb", string, SubmissionFlags, RegExp]>([
  ["a missing script", "sweep", RUN.replace("app.sh", "gone.sh"), {}, /starts gone\.sh, which is missing/],
  ["a command that starts a container", "sweep", 'evaluate = ["docker", "run"]', {}, /starts a container/],
  ["--case that matches nothing", "sweep", RUN, { case: ["x*"] }, /--case "x\*" matches no case/],
  ["--limit on a suite", "sweep", SUITE, { limit: 2 }, /--limit need the run form/],
  ["a regrade of a suite", "sweep", SUITE, { regrade: "old" }, /regrade needs a config with run/],
  ["an unknown variant", "sweep", RUN, { variant: "x" }, /--variant "x" is none/],
  ["a missing mount", "sweep", `${RUN}[sandbox]\nmounts = ["gone"]`, {}, /mount .*gone does not exist/],
  ["a climb with no editable files", "climb", RUN, {}, /needs the files that may be edited/],
  ["a climb of a suite with no split", "climb", SUITE + CLIMB, {}, /needs a split/],
  ["a climb of two variants", "climb", `${RUN}${CLIMB}[matrix]\nm = ["a", "b"]`, {}, /takes one variant/],
])("%s is refused before anything runs", async (_, kind, config, flags, message) => {
  await expect(project(config).prepare(kind, flags)).rejects.toThrow(message);
});

test("settings that are valid but do nothing each get a warning", async () => {
  const { root, prepare } = project(`${RUN}allow = ["gone.md"]\nbudget_usd = 1\n[matrix]\nmodel = ["a"]`);
  symlinkSync("../cases.jsonl", join(root, "w/outside"));

  expect((await prepare("sweep")).warnings).toEqual([
    expect.stringContaining("No command has {model}"),
    expect.stringContaining('"gone.md" matches no file'),
    expect.stringContaining("finds nothing at outside"),
    expect.stringContaining("no sandbox has an upstream"),
  ]);
  expect((await project(RUN).prepare("sweep")).warnings).toEqual([]);
});

test("--concurrency bounds the window only on a shared farm", () => {
  expect(windowFor({ farm: "http://farm", concurrency: 3 })).toBe(3);
  expect(windowFor({ concurrency: 3 })).toBe(256);
  expect(windowFor({ concurrency: 100 })).toBe(400);
});
