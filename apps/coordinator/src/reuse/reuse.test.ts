import { BASELINE, DEFAULT_CAPS, type Job, MAIN, SANDBOX_SETUP } from "@evalfarm/protocol";
import { hashOf, writeEdits, writeFileEntry } from "@evalfarm/workspace";
import { expect, test } from "vitest";
import { updateLimits } from "../ledger/run-limits.ts";
import { type Fixture, sweepOf } from "../subjects/scripted-sweep.test-support.ts";
import { runWorkflow } from "../workflows/index.ts";
import { requireSources } from "../workflows/reuse-sources.ts";
import { Janitor } from "../store/janitor.ts";
import { blobsOfResult, fitsLimits, isAssessed } from "./earlier-results.ts";
import { Reuser } from "./reuser.ts";
import { workDoneBy, workKeyOf } from "./work-key.ts";

const SPEND = { duration_ms: 1, usage: null, cost_usd: null, stop_reason: null, model: null };
const RAN = {
  kind: "run",
  failure: null,
  stderr: "",
  transcript: "null",
  artifacts: null,
  spend: SPEND,
  log: null,
};

/** Every case has the same input, and each grader is a command. */
function graded(ids: string[], graders: Record<string, string>): Fixture {
  return {
    evaluation: async (write) => ({
      form: "run",
      command: { model: "m", upstream: "openai" },
      cases: await write(ids.map((id) => `${JSON.stringify({ id, input: "same", fields: {} })}\n`).join("")),
      graders: await Promise.all(
        Object.entries(graders).map(async ([name, script]) => {
          const program = { command: [script], folder: await write("[]") };
          return { name, check: "command", program, settings: {}, model: null, grade_twice: 0 };
        }),
      ),
      collect: [],
      replay: null,
      judging: null,
    }),
    answer: async ({ kind }, write) =>
      (kind === "run"
        ? { ...RAN, output: { blob: await write("long") } }
        : { kind, checks: { grader: { pass: true } }, log: null }) as never,
  };
}

const ONE = { variants: [{ name: "x", values: {} }], repeats: 1 };

async function earlierRun(first = graded(["a"], { first: "1" })) {
  const { run, store } = await sweepOf(first, [], { spec: ONE });
  await runWorkflow(run);
  async function later(fixture: Fixture, { spec = {}, ...options } = {}, sources = [{ run: run.id }]) {
    const next = await sweepOf(fixture, [], {
      store,
      spec: { ...ONE, reuse: { sources }, ...spec },
      ...options,
    });
    const ending = await runWorkflow(next.run).then(
      () => "complete",
      (error: Error) => error.name,
    );
    const jobs = next.executed.filter(({ key }) => key.measurement === MAIN);
    return { ...next, ending, jobs: jobs.map(({ kind, key }) => `${kind} ${key.item}`).sort() };
  }
  return { source: run, store, later };
}

test("a case that moves is reused, and a new one with the same input is no copy of it", async () => {
  const { later } = await earlierRun();
  expect((await later(graded(["new", "a"], { first: "1" }))).jobs).toEqual(["grade 0", "run 0"]);
});

test("a changed or added grader only grades, even if it is the twin of another", async () => {
  const { later } = await earlierRun();
  expect((await later(graded(["a"], { first: "2" }))).jobs).toEqual(["grade 0"]);
  expect((await later(graded(["a"], { twin: "1", first: "1" }))).jobs).toEqual(["grade 0"]);
});

test("a change to the graders' sandbox only grades a prompt's attempts", async () => {
  const { source, later } = await earlierRun();
  const spec = { sandbox: { ...source.spec.sandbox, driver: "docker", env: { STRICT: "1" } } };
  expect((await later(graded(["a"], { first: "1" }), { spec })).jobs).toEqual(["grade 0"]);
});

test("a resume refuses limits that would have stopped a reused attempt", async () => {
  const call = { by: "app", error: null, cost_usd: 0.1, usage: { total_tokens: 7 } };
  const log = { calls: [call, call, { ...call, by: "simulator" }], bodies: "[{}, {}, {}]" };
  const plain = graded(["a"], { first: "1" });
  const answer: Fixture["answer"] = async (job, write) =>
    ({ ...(await plain.answer(job, write)), ...(job.kind === "run" && { log, transcript: "[]" }) }) as never;
  const fixture = { ...plain, answer };
  const { run, jobs } = await (await earlierRun(fixture)).later(fixture);
  expect(jobs).toEqual([]);
  const resume = (limits: object) =>
    updateLimits(Object.assign(run, { spec: { ...run.spec, limits } }), false);
  await expect(resume({ calls: 1 })).rejects.toThrow("a finished attempt used 2.");
  await expect(resume({ tokens: 13 })).rejects.toThrow("a finished attempt used 14.");
  await expect(resume({ cost_usd: 0.1 })).rejects.toThrow("a finished attempt used 0.2.");
  expect(await resume({ calls: 2, tokens: 14, cost_usd: 0.2 })).toBe(true);
});

test("a variant with the values of another is no copy of it, and an equal output is graded afresh", async () => {
  const { later } = await earlierRun();
  for (const spec of [{ variants: [{ name: "again", values: {} }] }, { timeout_seconds: 2 }, { seed: 1 }]) {
    expect((await later(graded(["a"], { first: "1" }), { spec })).jobs).toEqual(["grade 0", "run 0"]);
  }
});

test("a result keeps its origin and its blobs through a chain of runs, after its source is deleted", async () => {
  const { source, store, later } = await earlierRun();
  const fixture = graded(["a"], { first: "1" });
  const second = await later(fixture);
  await store.runs.markDeleted(source.id);
  await new Janitor(store).delete(source.id);

  const third = await later(fixture, {}, [{ run: second.run.id }]);
  expect([third.jobs, third.run.state.reused?.from]).toEqual([[], [source.id]]);
  expect(await third.attempts()).toEqual(["x a 1 passed"]);
  expect(await store.reusable.clearBatch(third.run.id)).toBe(0);
});

test("another project's run is refused, and gives nothing", async () => {
  const { store, later } = await earlierRun();
  const { run, jobs } = await later(graded(["a"], { first: "1" }), { project: "other" });
  expect(jobs).toEqual(["grade 0", "run 0"]);
  await expect(requireSources(store, "other", run.spec)).rejects.toThrow("never crosses projects");
  await expect(requireSources(store, "p", run.spec)).resolves.toBeUndefined();
});

test("a dry run counts what is reused, runs nothing, and does not complete", async () => {
  const { source, later } = await earlierRun();
  const spec = { repeats: 3, reuse: { sources: [{ run: source.id }], dry_run: true } };
  const { run, executed, ending } = await later(graded(["a"], { first: "2" }), { spec });
  expect([executed, ending]).toEqual([[], "AbortError"]);
  expect(run.state.reused?.jobs).toEqual([{ kind: "run", variant: "x", count: 1 }]);
});

test("of a climb's measurements, only the first of its baseline can be reused", async () => {
  const { run, executed } = await (await earlierRun()).later(graded(["b"], { first: "1" }));
  const reuser = new Reuser({
    id: run.id,
    store: run.store,
    state: run.state,
    spec: { ...run.spec, climb: {} },
  } as never);
  const job = executed[0]!;
  const hasWork = async ([measurement, version]: string[]) =>
    (await reuser.workOf({ ...job, key: { ...job.key, measurement, version } }, "b")) !== null;
  const measurements = [
    [MAIN, BASELINE],
    ["final-01", BASELINE],
    ["sealed-01", BASELINE],
    [MAIN, "01"],
  ];
  expect(await Promise.all(measurements.map(hasWork))).toEqual([true, false, false, false]);
  for (const climb of [
    { rules: "strict", guardrails: [] },
    { rules: "paired", guardrails: [{}] },
  ]) {
    await expect(requireSources(run.store, "p", { ...run.spec, climb } as never)).rejects.toThrow(
      "final test",
    );
  }
});

const SETUP = { openai: hashOf("openai"), user: hashOf("user"), [SANDBOX_SETUP]: hashOf("mounts") };
const JOB = {
  kind: "run",
  key: { run: "r", measurement: MAIN, version: BASELINE, variant: "x", item: 0, repeat: 1 },
  command: ["app"],
  values: { model: "m" },
  folder: "tree",
  input: "text",
  conversation: "turns",
  seed: 1,
  image: { kind: "named", name: "python", id: "sha256:1" },
  masks: ["/home/eval/runs/1", "/data/answers.csv"],
  limits: { calls: 3, runaway_usd: 1 },
  sandbox: {
    caps: DEFAULT_CAPS,
    env: { A: "1" },
    mounts: [{ source: "/data", target: "/d" }],
    upstreams: ["openai"],
    user_upstream: "user",
  },
  a_future_field: 1,
};

function leaves(value: object, path: string[] = []): string[][] {
  return Object.entries(value).flatMap(([key, inner]) =>
    typeof inner === "object" ? leaves(inner, [...path, key]) : [[...path, key]],
  );
}

test("every field of a job and of its worker's setup changes its work, but for those that cannot affect it", () => {
  const hashOfWork = ({ job, setup }) => workKeyOf(job as Job, "case", setup)?.hash;
  const original = { job: JOB, setup: SETUP };
  const ignored = leaves(original).filter((path) => {
    const changed = structuredClone(original);
    path.slice(0, -1).reduce((inner, key) => inner[key], changed)[path.at(-1)!] += "2";
    return hashOfWork(changed) === hashOfWork(original);
  });
  expect(ignored.map((path) => path.join("."))).toEqual([
    "job.key.run",
    "job.key.item",
    "job.image.name",
    "job.masks.0",
    "job.limits.runaway_usd",
  ]);
  expect(hashOfWork({ job: JOB, setup: { ...SETUP, user: undefined } })).toBeUndefined();
});

test("a result is not offered if its worker has another upstream than the run assumed", () => {
  const work = workKeyOf(JOB as never, "case", SETUP);
  const doneWith = (upstreams?: object) => workDoneBy({ upstreams } as never, work);
  expect([SETUP, { ...SETUP, user: hashOf("moved") }, undefined].map(doneWith)).toEqual([
    work?.hash,
    undefined,
    undefined,
  ]);
});

test("a result is not reused if the default limit stopped it or would now, or if it was not assessed", () => {
  const looped = { ...RAN, log: { calls: Array(10).fill({ cost_usd: 0.2 }) } };
  const stopped = { ...RAN, failure: { status: "over_limit" } };
  const fits = (limits: object | undefined, result: object) =>
    fitsLimits({ limits } as never, result as never);
  expect([fits({ runaway_usd: 1 }, looped), fits({ runaway_usd: 3 }, looped)]).toEqual([false, true]);
  expect([undefined, { runaway_usd: 1 }, { calls: 3 }].map((limits) => fits(limits, stopped))).toEqual([
    false,
    false,
    true,
  ]);
  const unverified = { kind: "task", failure: null, verdict: { kind: "unverified" } };
  const unanswered = { kind: "grade", checks: { a: { pass: null } } };
  expect([unverified, unanswered, stopped].map((result) => isAssessed(result as never))).toEqual([
    false,
    false,
    true,
  ]);
});

test("a result needs the files that it collected, and no blob that an output only mentions", async () => {
  const { blobs } = (await sweepOf(graded(["a"], { first: "1" }))).run;
  const file = await writeFileEntry("out.txt", "content", blobs);
  const artifacts = await writeEdits([file], blobs);
  const json = JSON.stringify({ ...RAN, artifacts, output: JSON.stringify({ blob: hashOf("other") }) });
  expect(await blobsOfResult(json, blobs)).toEqual([artifacts, file.hash]);
});
