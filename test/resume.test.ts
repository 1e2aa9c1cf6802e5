import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { DRIVERS, NOTHING_LEFT, climb, engineObjectsOf, launch, runArgs, sweep } from "./support/cli.ts";
import { LEARN_ALL, colourClimb, decisionsOf } from "./support/climbs.ts";
import { REDIS_IMAGE, TEST_IMAGE } from "./support/engines.ts";
import { type EvalFolder, range, shellEval } from "./support/eval-folder.ts";
import { until } from "./support/until.ts";

const LOG = "out/.evalfarm/log.jsonl";
const VERBOSE = { EVALFARM_LOG: "debug" };

/** Of ten cases, the last four wait for as long as the mounted file `gate/shut` is there. */
function gatedEval() {
  const app =
    'read -r n; while [ "$n" -gt 5 -a -e /gate/shut ]; do sleep 0.1; done; echo ok; cat /proc/sys/kernel/random/uuid';
  const config = '[grader]\ncheck = "contains"\n[sandbox]\nmounts = [{ source = "gate", target = "/gate" }]';
  return shellEval(
    app,
    range(10).map((n) => ({ id: `${n}`, input: `${n}`, expected: "ok" })),
    config,
    { "gate/shut": "" },
  );
}

function deliveries(folder: EvalFolder, kind = "run") {
  return existsSync(folder.path(LOG))
    ? folder.rows(LOG).filter((entry) => entry.kind === kind && entry.accepted).length
    : 0;
}

async function startAndReachGate(folder: EvalFolder, driver: string) {
  const running = launch(runArgs("sweep", ["--driver", driver]), { cwd: folder.root, env: VERBOSE });
  await until(() =>
    expect([deliveries(folder), existsSync(folder.path("out/config.toml"))]).toEqual([6, true]),
  );
  if (driver === "docker") {
    await until(() => expect(engineObjectsOf(running.pid).containers.length).toBeGreaterThan(1));
  }
  return running;
}

function openGate(folder: EvalFolder) {
  rmSync(folder.path("gate/shut"));
}

describe.each(DRIVERS)("on %s", (driver) => {
  test("Ctrl-C leaves nothing behind and blames no app, and a resume runs only the rest", async () => {
    const folder = gatedEval();
    const running = await startAndReachGate(folder, driver);

    running.signalGroup("SIGINT");

    expect(await running.ended).toMatchObject({ code: 130, stderr: expect.stringContaining("--resume") });
    expect(running.leftovers()).toEqual(NOTHING_LEFT);
    expect(folder.json("out/summary.json")).toMatchObject({
      status: "interrupted",
      variants: [{ statuses: { passed: 6 }, attempts: 6 }],
    });
    const before = folder.rows();

    openGate(folder);
    expect((await sweep(folder, ["--driver", driver, "--resume"], { env: VERBOSE })).code).toBe(0);
    expect(folder.json("out/summary.json")).toMatchObject({
      status: "complete",
      variants: [{ passed: 10, attempts: 10 }],
    });
    expect(folder.rows().slice(0, 6)).toEqual(before);
    expect(deliveries(folder)).toBe(10);
  });

  test("SIGKILL loses no result, Redis ends by itself, and the resume reaps the sandboxes", async () => {
    const folder = gatedEval();
    const running = await startAndReachGate(folder, driver);

    process.kill(running.pid, "SIGKILL");

    await running.ended;
    await until(() => expect(running.processes()).toEqual([]));
    openGate(folder);
    expect((await sweep(folder, ["--driver", driver, "--resume"], { env: VERBOSE })).code).toBe(0);
    expect(folder.rows().map((row) => row.status)).toEqual(Array(10).fill("passed"));
    expect(deliveries(folder)).toBe(10);
    expect(engineObjectsOf(running.pid)).toEqual({ containers: [], volumes: [] });
  });
});

test("a second command cannot take a folder that is in use, and a lost Redis ends the first with exit 2", async () => {
  const folder = gatedEval();
  const running = await startAndReachGate(folder, "bubblewrap");

  expect(await sweep(folder, ["--resume"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Another evalfarm process is using"),
  });

  const redis = running
    .processes()
    .find(({ pid }) => readFileSync(`/proc/${pid}/comm`, "utf8").startsWith("redis"));
  process.kill(redis!.pid, "SIGKILL");
  expect(await running.ended).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/private Redis ended.*--resume/),
  });
  expect(running.leftovers()).toEqual(NOTHING_LEFT);
});

test("an interrupted climb leaves the workspace alone, and resumes at the same step", async () => {
  const wait = "while [ -e /gate/shut ]; do sleep 0.1; done";
  const config = '[propose_sandbox]\nmounts = [{ source = "gate", target = "/gate" }]';
  const folder = colourClimb(
    ["echo red >> prompt.md", `${wait}; printf 'green\\nblue\\n' >> prompt.md`],
    config,
    { "gate/shut": "" },
  );
  const running = launch(runArgs("hillclimb-run", []), { cwd: folder.root, env: VERBOSE });
  await until(() => expect(decisionsOf(folder)).toEqual(["keep"]));

  running.signalGroup("SIGINT");

  expect((await running.ended).code).toBe(130);
  expect(folder.json("out/loop.json")).toMatchObject({
    status: "interrupted",
    kept: "01.json",
    recommendation: null,
  });
  expect(folder.read("workspace/prompt.md")).toBe("Known colours:\n");
  openGate(folder);
  expect((await climb(folder, ["--resume"], { env: VERBOSE })).code).toBe(0);
  expect([deliveries(folder, "propose"), deliveries(folder, "run")]).toEqual([2, 3 * 12 + 2 * 3]);
  expect(folder.read("workspace/prompt.md")).toBe("Known colours:\nred\ngreen\nblue\n");
});

test("a resume may raise the repeats, and refuses any other change by name", async () => {
  const folder = shellEval("cat", [{ input: "a", expected: "a" }], "repeats = 2");
  await sweep(folder);
  const config = folder.read("eval.toml");
  expect(await sweep(folder)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/not empty.*--resume/),
  });
  expect(await sweep(folder, ["--resume", "--repeats", "1"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("repeats may only rise"),
  });

  folder.write("eval.toml", `${config}timeout_seconds = 5`);
  folder.write("workspace/app.sh", "tac");
  folder.replace("cases.jsonl", '"a"', '"b"');
  const refused = await sweep(folder, ["--resume"]);
  expect(refused).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("cases, timeout_seconds, the workspace (app.sh)"),
  });
  expect(folder.read("out/config.toml")).toBe(config);

  folder.write("eval.toml", config);
  folder.write("workspace/app.sh", "cat");
  folder.replace("cases.jsonl", '"b"', '"a"');
  expect((await sweep(folder, ["--resume", "--repeats", "3", "--concurrency", "1"])).code).toBe(0);
  expect(folder.rows().map((row) => row.repeat)).toEqual([1, 2, 3]);
});

test("with no Redis on PATH, it runs in a container for the length of the command", async () => {
  const folder = shellEval(
    "cat",
    range(5).map((n) => ({ input: `${n}`, expected: `${n}` })),
    `[sandbox]\nimage = "${TEST_IMAGE}"`,
  );
  const env = { PATH: folder.path("workspace"), EVALFARM_REDIS_IMAGE: REDIS_IMAGE };
  expect((await sweep(folder, ["--driver", "docker"], { env })).code).toBe(0);
  expect(folder.json("out/summary.json").variants[0].passed).toBe(5);
});

test("a climb that emptied a folder can be resumed, and a resume in another image changes nothing", async () => {
  const folder = colourClimb([`rm notes/old.md; ${LEARN_ALL}`], "", { "workspace/notes/old.md": "old" });
  folder.replace("eval.toml", '"prompt.md"', '"*.md"');
  expect((await climb(folder)).code).toBe(0);
  expect((await climb(folder, ["--resume"])).code).toBe(0);

  folder.write("workspace/prompt.md", "Known colours:\n");
  folder.write("workspace/notes/old.md", "old");
  const files = () =>
    ["workspace/prompt.md", "out/attempts.jsonl", "out/loop.json", "out/summary.md"].map(folder.read);
  const before = files();
  execFileSync("python3", ["-m", "venv", "--without-pip", folder.path("venv")]);
  const refused = await climb(folder, ["--resume"], {
    env: { PATH: `${folder.path("venv/bin")}:${process.env.PATH}` },
  });

  expect(refused).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("Cannot resume in the image host"),
  });
  expect(files()).toEqual(before);
  expect((await climb(folder, ["--resume"])).code).toBe(0);
});
