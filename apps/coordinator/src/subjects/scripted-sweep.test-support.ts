import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  DEFAULT_CAPS,
  type Job,
  type JobResult,
  SANDBOX_SETUP,
  initialState,
  runSpecSchema,
  upstreamsOfJob,
} from "@evalfarm/protocol";
import { hashOf, writeTree } from "@evalfarm/workspace";
import { onTestFinished } from "vitest";
import { exportAttempts } from "../attempt-reader.ts";
import { Metrics } from "../metrics.ts";
import type { WorkKey } from "../reuse/work-key.ts";
import { Run, type RunServices } from "../run.ts";
import { type Store, openStore } from "../store/store.ts";

type Write = (content: string) => Promise<string>;

export interface Fixture {
  evaluation(write: Write): Promise<object>;
  /** What a worker returns. */
  answer(job: Job, write: Write): Promise<JobResult>;
}

interface ScriptedSweep {
  run: Run;
  store: Store;
  executed: Job[];
  worker: { isDown: boolean };
  /** Each as "VARIANT CASE REPEAT STATUS". */
  attempts(this: void): Promise<string[]>;
}

interface SweepOptions {
  /** That of an earlier sweep. */
  store?: Store;
  project?: string;
  /** Replaces fields of the spec. */
  spec?: object;
  /** Replaces fields of the worker's answer to `prepare`. */
  prepared?: object;
}

async function newStore(): Promise<Store> {
  const folder = mkdtempSync(join(tmpdir(), "subject-"));
  const store = await openStore(folder);
  onTestFinished(async () => {
    await store.close();
    rmSync(folder, { recursive: true });
  });
  return store;
}

/** A sweep of the variants x and y. A scripted worker answers the jobs; the store and the workflow are real. */
export async function sweepOf(
  fixture: Fixture,
  upstreams: string[] = [],
  { store: given, project = "p", ...changes }: SweepOptions = {},
): Promise<ScriptedSweep> {
  const store = given ?? (await newStore());
  const blobs = store.blobs.ofProject(project);
  const write: Write = (content) => blobs.write(content);
  const workspace = await writeTree([], blobs);
  const sandbox = {
    driver: "auto",
    image: null,
    build: null,
    caps: DEFAULT_CAPS,
    runtime: null,
    writable: false,
  };
  const spec = runSpecSchema.parse({
    origin: { name: "eval.toml", config: workspace, root: "/", expected: workspace, from: null },
    workspace,
    evaluation: await fixture.evaluation(write),
    variants: ["x", "y"].map((name) => ({ name, values: {} })),
    repeats: 2,
    seed: 0,
    min_effect: null,
    timeout_seconds: 1,
    sandbox: { ...sandbox, reserve: { memory: null, cpus: null }, mounts: [], env: {}, upstreams },
    budget_usd: null,
    climb: null,
    masks: [],
    notices: [],
    window: 2,
    ...changes.spec,
  });
  const executed: Job[] = [];
  const worker = { isDown: false };
  async function execute(job: Job, _queue: unknown, work: WorkKey | null): Promise<unknown> {
    if (job.kind === "prepare") {
      const setup = Object.fromEntries(
        [SANDBOX_SETUP, ...upstreamsOfJob(job)].map((name) => [name, hashOf(name)]),
      );
      const image = { kind: "host", python: null, node: null };
      return { kind: "prepare", image, notices: [], setup, ...changes.prepared };
    }
    const earlier = await store.results.find(job.kind, job.key);
    if (earlier) return earlier;
    executed.push(job);
    const result = worker.isDown
      ? ({ kind: "error", message: "the engine is down", halts: false, log: null } as const)
      : await fixture.answer(job, write);
    const execution = { id: randomUUID(), duration_ms: 1, model_ms: 0, limiter_ms: 0 };
    await store.results.accept([
      { kind: job.kind, key: job.key, worker: "w", execution, result, work: work?.hash },
    ]);
    return result;
  }
  const scheduler = { execute, openQueue: () => ({}), removeRun() {}, haltRun() {} };
  const run = new Run(
    { owner: { project, user: "u" }, revision: 0, spec, state: initialState(randomUUID()) },
    {
      store,
      scheduler,
      metrics: new Metrics(),
    } as unknown as RunServices,
  );
  run.update({});

  const attempts = async (): Promise<string[]> => {
    const found = [];
    for await (const { variant, case_id, repeat, status } of exportAttempts(store, run)) {
      found.push(`${variant} ${case_id.at(-1)} ${repeat} ${status}`);
    }
    return found;
  };
  return { run, store, executed, worker, attempts };
}
