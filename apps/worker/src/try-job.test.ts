import { randomUUID } from "node:crypto";
import { NoRoomError, UnsupportedError } from "@evalfarm/sandbox";
import { expect, test } from "vitest";
import { VERSION_MISMATCH } from "./capabilities.ts";
import type { JobContext } from "./jobs/command.ts";
import { WorkerMetrics } from "./metrics.ts";
import { NO_RESOURCES, ResourcePool } from "./resource-pool.ts";
import { capabilitiesWith, requirementsWith } from "./fakes.test-support.ts";
import { tryJob } from "./try-job.ts";

const RUN = { kind: "run", input: "in", seed: 1, collect: [], changes: false };
const GRADE = {
  kind: "grade",
  transcript: "[]",
  usage: null,
  check: "command",
  item: '{"id":"a","input":"in","fields":{}}',
  output: "out",
  artifacts: null,
};

/** Tries a job in a fake sandbox, whose command ends as `outcome` says. */
function attempt(fields: object, outcome: object, { isLastTry = false, isWorkerFault = false } = {}) {
  const { sandbox, image, timeout_seconds } = requirementsWith();
  const key = { run: randomUUID(), measurement: "main", version: "00", variant: "v", item: 0, repeat: 1 };
  const job = { key, command: ["app"], values: {}, folder: "0".repeat(64), masks: [], ...fields };
  const runCommand = async () => {
    if (outcome instanceof Error) throw outcome;
    const { stdout = "", stderr = "", outputs = [], ...rest } = outcome as never;
    const printed = { stdout: Buffer.from(stdout), stderr: Buffer.from(stderr) };
    const times = { startedAt: performance.now(), durationMs: 1 };
    return {
      ending: "exited",
      exitCode: 0,
      collected: { outputs, workspace: [] },
      ...printed,
      ...times,
      ...rest,
    };
  };
  const { signal } = new AbortController();
  const context = {
    ...capabilitiesWith({ run: runCommand }),
    blobs: { snapshot: () => ({}) },
    metrics: new WorkerMetrics(),
    permit: new ResourcePool(NO_RESOURCES).acquire(NO_RESOURCES, signal),
    signal,
  } as unknown as JobContext;
  return tryJob(
    { isLastTry, job: { ...job, sandbox, image, timeout_seconds } as never },
    context,
    async () => isWorkerFault,
  );
}

const answerFile = (json: string) => ({ outputs: [{ kind: "file", content: Buffer.from(json) }] });

test.each([
  ["a timeout", { ending: "timed_out" }, "timed_out", "more than 10 s"],
  ["a crash", { exitCode: 1, stderr: "TypeError: bad\n  at app.js" }, "crashed", "code 1: TypeError: bad"],
  [
    "a write to the workspace",
    { exitCode: 1, stderr: "Read-only file system" },
    "crashed",
    "writable = true",
  ],
  ["a malformed answer file", answerFile("[]"), "crashed", "no JSON object"],
])("%s is the app's failure, and is not retried", async (_, outcome, status, message) => {
  expect(await attempt(RUN, outcome)).toMatchObject({
    kind: "run",
    failure: { status, message: expect.stringContaining(message) },
  });
});

test("an answer file overrides stdout, and only the numbers of its usage are kept", async () => {
  const file = answerFile('{"output": "written", "usage": {"total_tokens": 3, "details": {}}}');
  const result = await attempt(RUN, { stdout: "printed", ...file });
  expect(result).toMatchObject({ failure: null, output: "written" });
  expect(result).toHaveProperty("spend.usage", { total_tokens: 3 });
});

test("an engine error is retried, is an error on the last try, and costs no try if the worker caused it", async () => {
  const kinds = [];
  for (const options of [{}, { isLastTry: true }, { isLastTry: true, isWorkerFault: true }]) {
    kinds.push((await attempt(RUN, new Error("engine"), options)).kind);
  }
  expect(kinds).toEqual(["fault", "error", "returned"]);
});

test("waiting for room costs no try, and a job that the driver cannot run is declined", async () => {
  const last = { isLastTry: true };
  expect(await attempt(RUN, new NoRoomError("full"), last)).toEqual({ kind: "returned", message: "full" });
  expect(await attempt(RUN, new UnsupportedError("no"), last)).toMatchObject({
    kind: "returned",
    lacks: "no",
  });
});

test("a grader that exits with an error may fail an output, but not pass it", async () => {
  const grade = (pass: boolean) =>
    attempt(GRADE, { exitCode: 1, stdout: JSON.stringify({ pass }), stderr: "trace" }, { isLastTry: true });
  expect(await grade(false)).toMatchObject({ kind: "grade" });
  expect(await grade(true)).toMatchObject({ kind: "error", grader_stderr: "trace" });
});

test("a job that the worker cannot parse is an error at once", async () => {
  expect(await attempt({ kind: "run" }, {})).toMatchObject({ kind: "error", message: VERSION_MISMATCH });
});
