import type { Job } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { runWorkflow } from "../workflows/index.ts";
import { sweepOf } from "./scripted-sweep.test-support.ts";

const SPEND = { duration_ms: 1, usage: null, cost_usd: null, stop_reason: null, model: null };
const ANSWER = { kind: "run", output: "ok", stderr: "", transcript: "null", artifacts: null, spend: SPEND };
const CRASH = { failure: { status: "crashed", message: "exited with code 1" } };
const GRADER_CRASH = { kind: "error", message: "the grader exited with code 1", halts: false };

function refused(status: number, error: string) {
  const call = { by: "app", status, error, model: { asked: "m" }, usage: null, path: "" };
  return { ...CRASH, log: { calls: [call], bodies: "[{}]" } };
}

/** Five cases, two repeats and two variants. `script` changes a job's result. */
async function paidSweep(script: (job: Job) => object | false, upstreams = ["openai"]) {
  const events: string[] = [];
  const sweep = await sweepOf(
    {
      async evaluation(write) {
        const cases = "abcde".split("").map((id) => `${JSON.stringify({ id, input: id, fields: {} })}\n`);
        const program = { command: ["grade"], folder: await write("[]") };
        const graders = [{ check: "command", program, settings: {}, model: null, grade_twice: 0 }];
        const unused = { collect: [], replay: null, judging: null };
        return { form: "run", command: ["app"], cases: await write(cases.join("")), graders, ...unused };
      },
      async answer(job) {
        events.push(`${job.kind} ${job.key.variant}`);
        const usual = job.kind === "run" ? ANSWER : { kind: "grade", checks: { grader: { pass: true } } };
        return { failure: null, log: null, ...usual, ...script(job) } as never;
      },
    },
    upstreams,
  );
  return { ...sweep, events, appRuns: () => events.filter((event) => event.startsWith("run")).length };
}

test("each variant's first attempt is graded before any other starts, unless nothing is paid for", async () => {
  const [paid, free] = [await paidSweep(() => false), await paidSweep(() => false, [])];
  for (const { run } of [paid, free]) await runWorkflow(run);

  expect(paid.events.slice(0, 4)).toEqual(["run x", "grade x", "run y", "grade y"]);
  expect(free.events.slice(0, 2)).toEqual(["run x", "run y"]);
  expect([paid.appRuns(), await paid.attempts()]).toEqual([20, await free.attempts()]);
});

test.each<[string, (job: Job) => object | false, number, string]>([
  ["a broken grader", ({ kind }) => kind === "grade" && GRADER_CRASH, 1, 'on case "a", the grader exited'],
  ["a wrong second model", ({ key }) => key.variant === "y" && refused(404, "no"), 2, "In the variant y,"],
  ["Bedrock's 400", () => refused(400, "The provided model identifier is invalid."), 1, "identifier"],
  [
    "a server that is down",
    () => ({ ...GRADER_CRASH, log: refused(502, 'the upstream "local" cannot be reached').log }),
    1,
    "cannot be reached",
  ],
  ["a setting that is always refused", () => refused(400, "bad effort"), 3, "and the 2 before it"],
  [
    "a broken grader behind an app's crash",
    ({ kind, key }) => (kind === "grade" ? GRADER_CRASH : key.item === 0 && CRASH),
    2,
    'on case "b"',
  ],
])("%s stops the run, and a resume after the fix loses nothing", async (_, script, appRuns, message) => {
  let isFixed = false;
  const sweep = await paidSweep((job) => !isFixed && script(job));
  await expect(runWorkflow(sweep.run)).rejects.toThrow(message);
  expect(sweep.appRuns()).toBe(appRuns);

  isFixed = true;
  await sweep.store.results.clearForResume(sweep.run.id);
  await runWorkflow(sweep.run);
  const unpassed = (await sweep.attempts()).filter((attempt) => !attempt.endsWith("passed"));
  expect(unpassed).toEqual(message.includes('"b"') ? ["x a 1 crashed"] : []);
});

test.each<[string, (job: Job) => object | false, string]>([
  ["an app that always crashes", () => CRASH, "crashed"],
  ["a first case that is too long", ({ key }) => key.item === 0 && refused(400, "too long"), "crashed"],
  [
    "a grader that crashes on one output",
    ({ kind, key }) => kind === "grade" && key.item === 0 && key.repeat === 1 && GRADER_CRASH,
    "error",
  ],
])("%s does not stop the run", async (_, script, status) => {
  const { run, appRuns, attempts } = await paidSweep(script);
  await runWorkflow(run);
  expect([appRuns(), (await attempts())[0]]).toEqual([20, `x a 1 ${status}`]);
});
