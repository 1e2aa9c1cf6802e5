import { DEFAULT_CAPS, subjectTraits } from "@evalfarm/protocol";
import { describe, expect, test } from "vitest";
import { exportAttempts } from "../attempt-reader.ts";
import { IncompleteError } from "../run.ts";
import { runOnThread } from "../threads/in-process.test-support.ts";
import { runWorkflow } from "../workflows/index.ts";
import { type Fixture, sweepOf } from "./scripted-sweep.test-support.ts";

// The contract that every Subject must meet in a sweep. Each app passes case `a` and fails case `b`.

const CASES = ["a", "b"].map((id) => ({ id, input: id, expected: "a", fields: {} }));
const SPEND = { duration_ms: 1, usage: null, cost_usd: null, stop_reason: null, model: null };
const JUNIT =
  '<testsuite><testcase name="a"/><testcase name="b"><failure message="no"/></testcase></testsuite>';
const FINISHED = { failure: null, stderr: "", log: null };

function appFixture(command: object): Fixture {
  return {
    evaluation: async (write) => ({
      form: "run",
      command,
      cases: await write(CASES.map((item) => `${JSON.stringify(item)}\n`).join("")),
      graders: [{ check: "exact", program: null, settings: {}, model: null, grade_twice: 0 }],
      collect: [],
      replay: null,
      judging: null,
    }),
    answer: async (job) => {
      const output = CASES[job.key.item]!.input;
      return { kind: "run", output, transcript: "null", artifacts: null, spend: SPEND, ...FINISHED };
    },
  };
}

const SUBJECTS: Record<string, Fixture> = {
  command: appFixture(["app"]),
  prompt: appFixture({ model: "m", upstream: "openai" }),
  service: appFixture({ service: "staging", path: "/", body: "{input}" }),
  tasks: {
    async evaluation(write) {
      const phase = { timeout_seconds: 1, user: null, network: [] };
      const unset = {
        name: null,
        files: null,
        healthcheck: null,
        solution: null,
        artifacts: [],
        min_rewards: {},
      };
      const verifier = { ...phase, env: {}, tests: null, environment: null, collect: [] };
      const environment = {
        ...unset,
        source: { image: "base" },
        caps: DEFAULT_CAPS,
        env: {},
        workdir: null,
        network: [],
      };
      const steps = [{ ...unset, instruction: "", agent: phase, verifier }];
      const task = await write(JSON.stringify({ environment, steps, reward_strategy: "mean" }));
      const cases = await write(CASES.map((item) => `${JSON.stringify({ ...item, task })}\n`).join(""));
      return { form: "tasks", cases, agents: { x: { kind: "nop" }, y: { kind: "oracle" } } };
    },
    answer: async ({ key }) => ({
      kind: "task",
      verdict: { kind: "rewarded", rewards: { reward: 1 - key.item } },
      agent_ending: null,
      was_refused_host: false,
      stdout: "",
      verifier_output: "",
      verifier_log: null,
      changed_programs: [],
      spend: SPEND,
      ...FINISHED,
    }),
  },
  suite: {
    evaluation: async () => ({
      form: "evaluate",
      command: ["app"],
      threshold: 1,
      format: "auto",
      result_suffix: ".xml",
      split: null,
      manifest: null,
      exclude_cases: [],
    }),
    answer: async (_job, write) => ({ kind: "evaluate", file: await write(JUNIT), stdout: "", ...FINISHED }),
  },
};

const ALL_ATTEMPTS = ["x", "y"].flatMap((variant) =>
  ["a 1 passed", "a 2 passed", "b 1 failed", "b 2 failed"].map((rest) => `${variant} ${rest}`),
);

describe.each(Object.entries(SUBJECTS))("the %s subject", (_, fixture) => {
  test("records one graded attempt for each case, repeat and variant", async () => {
    const { run, attempts } = await sweepOf(fixture);
    await runWorkflow(run);

    expect(await attempts()).toEqual(ALL_ATTEMPTS);
    expect(run.state.sweep?.variants.map(({ pass_rate }) => pass_rate)).toEqual([0.5, 0.5]);
  });

  test("gives the same jobs, attempts and state on a thread, and resumes there", async () => {
    const [here, there] = [await sweepOf(fixture), await sweepOf(fixture)];
    await runWorkflow(here.run);
    await runOnThread(there.run);
    await runOnThread(there.run);

    // Jobs that are planned side by side may be sent in either order.
    const outcomeOf = async ({ run, executed, attempts }: typeof here) =>
      JSON.stringify([
        run.state,
        executed.map((job) => JSON.stringify(job)).sort(),
        await attempts(),
      ]).replaceAll(run.id, "");
    expect(await outcomeOf(there)).toBe(await outcomeOf(here));
  });

  test("runs only the kinds of job and the commands that its traits declare", async () => {
    const { run, executed } = await sweepOf(fixture);
    await runWorkflow(run);

    const { jobKinds, commands } = subjectTraits(run.spec);
    expect(new Set(executed.map(({ kind }) => kind))).toEqual(new Set(jobKinds));
    expect(new Set(executed.flatMap((job) => ("command" in job ? [job.command.join()] : [])))).toEqual(
      new Set(commands.map(String)),
    );
  });

  test("gives the same work the same key, so that a resume runs nothing again", async () => {
    const { run, executed, attempts } = await sweepOf(fixture);
    await runWorkflow(run);
    executed.length = 0;
    await runWorkflow(run);

    expect(executed).toEqual([]);
    expect(await attempts()).toEqual(ALL_ATTEMPTS);
  });

  test("reuses an earlier run's work, runs only a new variant and a new repeat, and reports as if all had run", async () => {
    const earlier = await sweepOf(fixture, [], {
      spec: { variants: [{ name: "x", values: {} }], repeats: 1 },
    });
    await runWorkflow(earlier.run);
    const fresh = await sweepOf(fixture);
    await runWorkflow(fresh.run);
    const { store, run: source } = earlier;
    const { run, executed } = await sweepOf(fixture, [], {
      store,
      spec: { reuse: { sources: [{ run: source.id }] } },
    });
    await runWorkflow(run);

    expect(executed).toHaveLength(fresh.executed.length - earlier.executed.length);
    const origins = [];
    for await (const { variant, repeat, reused_from } of exportAttempts(store, run)) {
      if (reused_from) origins.push(`${variant} ${repeat} ${reused_from}`);
    }
    expect(origins).toEqual([`x 1 ${source.id}`, `x 1 ${source.id}`]);
    expect(run.state.sweep).toEqual(fresh.run.state.sweep);
  });

  test("reuses no error", async () => {
    const { store, run: source, worker } = await sweepOf(fixture);
    worker.isDown = true;
    await expect(runWorkflow(source)).rejects.toThrow(IncompleteError);
    const { run, attempts } = await sweepOf(fixture, [], {
      store,
      spec: { reuse: { sources: [{ run: source.id }] } },
    });
    await runWorkflow(run);
    expect([await attempts(), run.state.reused?.jobs]).toEqual([ALL_ATTEMPTS, []]);
  });

  test("with a wrong model's name, stops after one job, and counts none against the app", async () => {
    const call = { by: "app", status: 404, error: "no", model: { asked: "typo" }, usage: null, path: "" };
    const log = { calls: [call], bodies: "[{}]" };
    const failure = { status: "crashed", message: "no" };
    const answer: Fixture["answer"] = async (job, write) =>
      ({ ...(await fixture.answer(job, write)), failure, log, file: null }) as never;
    const { run, executed, attempts } = await sweepOf({ ...fixture, answer }, ["openai"]);

    await expect(runWorkflow(run)).rejects.toThrow('call to the model "typo" was refused');
    expect(executed).toHaveLength(1);
    expect((await attempts()).filter((attempt) => !attempt.endsWith("error"))).toEqual([]);
  });

  test("counts no fault of the farm against the app, and a resume retries those attempts", async () => {
    const { run, store, worker, attempts } = await sweepOf(fixture);
    worker.isDown = true;
    await expect(runWorkflow(run)).rejects.toThrow(IncompleteError);
    expect((await attempts()).filter((attempt) => !attempt.endsWith("error"))).toEqual([]);

    worker.isDown = false;
    await store.results.clearForResume(run.id);
    await runWorkflow(run);
    expect(await attempts()).toEqual(ALL_ATTEMPTS);
  });
});
