// Writes made-up sweeps straight into a store, since running as many would take hours.
import { hash, randomUUID } from "node:crypto";
import type { openStore } from "@evalfarm/coordinator";
import { reportOnSweep, sweepHealthCheck } from "@evalfarm/decision";
import { BASELINE, type Case, MAIN, SPEC_VERSION, initialState, runSpecSchema } from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";

type Store = Awaited<ReturnType<typeof openStore>>;
type StoredAttempt = Parameters<Store["attempts"]["record"]>[2];

export interface SeededSweep {
  name: string;
  branch: string;
  commit: string;
  time: Date;
  variants: readonly string[];
  cases: number;
  repeats: number;
  passes(this: void, position: number, variant: string, repeat: number): boolean;
}

const NOTHING = hash("sha256", "");

export function commitOf(number: number): string {
  return hash("sha1", String(number));
}

function specOf({
  name,
  branch,
  commit,
  variants,
  repeats,
}: SeededSweep): ReturnType<typeof runSpecSchema.parse> {
  const grader = { check: "exact", settings: {}, program: null, model: null, grade_twice: 0 };
  const caps = { memory: GIB, cpus: 1, pids: 512, disk: GIB, output_limit: 100_000 };
  const image = { driver: "auto", image: null, build: null, runtime: null, writable: false };
  return runSpecSchema.parse({
    spec_version: SPEC_VERSION,
    origin: { name: "eval.toml", config: NOTHING, root: "/eval", expected: NOTHING, from: null },
    provenance: { name, branch, commit, dirty: false, labels: { trigger: "push" }, actor: null },
    workspace: NOTHING,
    evaluation: {
      form: "run",
      command: ["app"],
      cases: NOTHING,
      graders: [grader],
      collect: [],
      replay: null,
      judging: null,
    },
    variants: variants.map((model) => ({ name: model, values: { model } })),
    sandbox: { ...image, caps, reserve: { memory: null, cpus: null }, mounts: [], env: {}, upstreams: [] },
    repeats,
    seed: 0,
    min_effect: null,
    timeout_seconds: 60,
    budget_usd: null,
    climb: null,
    masks: [],
    notices: [],
    window: 1,
  });
}

function attemptAt(position: number, repeat: number, pass: boolean): StoredAttempt & { output: string } {
  const output = pass ? `Order ${position} has shipped.` : "I cannot find that order.";
  const messages = [
    { role: "user", content: `Where is order ${position}?` },
    { role: "assistant", content: output },
  ];
  return {
    repeat,
    status: pass ? "passed" : "failed",
    checks: { exact: { pass } },
    message: null,
    output,
    stderr: "",
    transcript: JSON.stringify(messages),
    calls: [],
    bodies: [],
    duration_ms: 400 + ((position * repeat) % 300),
    usage: null,
    cost_usd: null,
    stop_reason: null,
    model: null,
  };
}

/** Stores a complete sweep, with the report that its workflow would make. Returns its id. */
export async function seedSweep(store: Store, sweep: SeededSweep): Promise<string> {
  const [run, spec] = [randomUUID(), specOf(sweep)];
  const cases = Array.from({ length: sweep.cases }, (_, position) => {
    const [input, expected] = [`Where is order ${position}?`, `Order ${position} has shipped.`];
    return { position, item: { id: `order-${position}`, input, expected, fields: {} } satisfies Case };
  });
  await store.cases.add(run, cases);
  const healthCheck = sweepHealthCheck(spec.variants, null);
  const columns = sweep.variants.map((variant) =>
    cases.map(({ position }) =>
      Array.from({ length: sweep.repeats }, (_, index) =>
        attemptAt(position, index + 1, sweep.passes(position, variant, index + 1)),
      ),
    ),
  );
  for (const { position, item } of cases) {
    healthCheck.add(
      item,
      columns.map((column) => column[position] ?? []),
    );
  }
  for (const [index, variant] of sweep.variants.entries()) {
    const attempts = (columns[index] ?? []).flatMap((own, position) =>
      own.map((attempt) => ({ position, attempt })),
    );
    await store.attempts.replaceAll({ run, measurement: MAIN, version: BASELINE, variant }, attempts);
  }
  const state = {
    ...initialState(run),
    status: "complete" as const,
    prepared: true,
    sweep: reportOnSweep(healthCheck),
  };
  await store.runs.save({ owner: { project: "default", user: "ci" }, revision: 1, spec, state }, sweep.time);
  return run;
}
