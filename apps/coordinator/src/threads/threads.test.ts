import { Worker } from "node:worker_threads";
import { errorResult } from "@evalfarm/protocol";
import { expect, test, vi } from "vitest";
import { HaltedError, type Run } from "../run.ts";
import { type Fixture, sweepOf } from "../subjects/scripted-sweep.test-support.ts";
import { runOnThread, startInProcess } from "./in-process.test-support.ts";
import { Threads } from "./threads.ts";

const SPEND = { duration_ms: 1, usage: null, cost_usd: null, stop_reason: null, model: null };
const RAN = {
  kind: "run",
  failure: null,
  output: "a",
  stderr: "",
  transcript: "null",
  artifacts: null,
  spend: SPEND,
  log: null,
};

/** @param onJob may give the job's result. */
async function sweepWith(onJob: (run: Run, item: number) => unknown = () => undefined, input = "") {
  const cases = ["a", "b", "c"].map((id) => JSON.stringify({ id, input, expected: id, fields: {} }));
  const fixture: Fixture = {
    evaluation: async (write) => ({
      form: "run",
      command: ["app"],
      cases: await write(`${cases.join("\n")}\n`),
      graders: [{ check: "exact", program: null, settings: {}, model: null, grade_twice: 0 }],
      collect: [],
      replay: null,
      judging: null,
    }),
    answer: async ({ key }) => ((await onJob(sweep.run, key.item)) ?? RAN) as never,
  };
  const sweep = await sweepOf(fixture, [], {
    spec: { variants: [{ name: "x", values: {} }], repeats: 1, window: 1 },
  });
  return sweep;
}

test("a sweep gets a thread only if its cases are large, and only on a shared farm", async () => {
  const start = vi.fn(startInProcess);
  const threadsFor = async (input: string, isShared: boolean) => {
    const { run, store } = await sweepWith(undefined, input);
    await new Threads(store, isShared ? start : null).runWorkflow(run);
    return [start.mock.calls.length, run.state.sweep?.variants[0]?.passed];
  };
  const large = " ".repeat(400_000);
  expect(await threadsFor("", true)).toEqual([0, 1]);
  expect(await threadsFor(large, false)).toEqual([0, 1]);
  expect(await threadsFor(large, true)).toEqual([1, 1]);
});

test("the main thread sees a workflow's progress and counts", async () => {
  const done: unknown[] = [];
  const { run } = await sweepWith(({ progress }) => void done.push(progress?.done));
  await runOnThread(run);
  expect(done).toEqual([0, 1, 2]);
  expect(await run.metrics.registry.metrics()).toContain('evalfarm_attempts_total{status="failed"} 2');
});

test("a halt, a stop and the store's own error end the workflow as what they are, with a report so far", async () => {
  const full = Object.assign(new RangeError("full"), { code: "SQLITE_FULL" });
  const endingAfter = async (onLast: (run: Run) => unknown) => {
    const { run } = await sweepWith((own, item) => (item === 1 ? onLast(own) : undefined));
    const error: unknown = await runOnThread(run).catch((thrown: unknown) => thrown);
    return [error, run.state.sweep?.variants[0]?.attempts];
  };
  expect(await endingAfter(() => ({ ...errorResult("no key"), halts: true }))).toEqual([
    expect.any(HaltedError),
    1,
  ]);
  expect(await endingAfter((run) => run.stop())).toEqual([
    expect.objectContaining({ name: "AbortError" }),
    2,
  ]);
  expect((await endingAfter(() => Promise.reject(full)))[0]).toBe(full);
});

test("a change of the spec, such as a higher budget, reaches the workflow", async () => {
  const { run, executed } = await sweepWith((own, item) => {
    if (item > 0) return;
    own.spec = { ...own.spec, timeout_seconds: 7 };
    own.update({});
  });
  await runOnThread(run);
  expect(executed.at(-1)).toMatchObject({ timeout_seconds: 7 });
});

test("a thread that crashes fails its run alone", async () => {
  const { run, store } = await sweepWith();
  const crashing = () => new Worker("throw new Error('out of memory')", { eval: true });
  await expect(new Threads(store, null).runWorkflowOn(crashing, run)).rejects.toThrow("out of memory");
});

test("a large run's page and totals are the same from a thread", async () => {
  const { run, store } = await sweepWith();
  await runOnThread(run);
  await store.cases.add(run.id, [{ position: 5000, item: { id: "z", input: "", fields: {} } }]);
  const start = vi.fn(startInProcess);
  const [here, there] = await Promise.all(
    [new Threads(store, null), new Threads(store, start)].map(async (threads) => [
      await threads.runQuery([run.id], "page", run.id),
      await threads.runQuery([run.id], "totals", run.id, run.spec),
    ]),
  );
  expect([there, start.mock.calls.length]).toEqual([here, 2]);
});
