import * as z from "zod";
import { taskProbeSchema } from "./audits.ts";
import { decodeText, hashSchema } from "./blobs.ts";
import { type Checks, type Grade, metricsSchema } from "./grades.ts";
import { buildSchema, capsSchema } from "./sandbox.ts";
import { MAX_SHARED, MAX_SIDECARS, serviceSchema, volumeSchema } from "./task-services.ts";
import { upstreamNameSchema } from "./upstreams.ts";

// An agent task in Harbor's format, with its defaults applied and each folder replaced by its hash.

const variablesSchema = z.record(z.string(), z.string());
const seconds = z.number().positive();
/** A name or a uid. Null for the image's own user. */
const userSchema = z.string().nullable();

export const imageSourceSchema = z.union([z.object({ image: z.string() }), z.object({ build: buildSchema })]);
export type ImageSource = z.infer<typeof imageSourceSchema>;

/** What a phase may fetch: all that the operator offers, or only these hosts. */
const networkSchema = z.union([z.literal("public"), z.array(z.string())]);
export type TaskNetwork = z.infer<typeof networkSchema>;

export const healthcheckSchema = z.object({
  command: z.string(),
  interval_sec: z.number().nonnegative().default(5),
  timeout_sec: seconds.default(30),
  start_period_sec: z.number().nonnegative().default(0),
  start_interval_sec: z.number().nonnegative().default(5),
  retries: z.int().default(3),
});
export type Healthcheck = z.infer<typeof healthcheckSchema>;

const containerSchema = z.object({
  source: imageSourceSchema,
  caps: capsSchema,
  env: variablesSchema,
  workdir: z.string().nullable(),
});

const sidecarSchema = containerSchema.extend({ name: z.string(), service: serviceSchema });
export type TaskSidecar = z.infer<typeof sidecarSchema>;

const composeSchema = z
  .object({
    main: serviceSchema,
    sidecars: z.array(sidecarSchema).max(MAX_SIDECARS),
    volumes: z.record(z.string(), volumeSchema),
    /** Whether the file keeps the main service off every network that leads out, so that no phase may fetch. */
    offline: z.boolean(),
    /** How long the services may take to start. */
    timeout_seconds: seconds,
  })
  .refine(({ main, sidecars, volumes }) => {
    const services = [main, ...sidecars.map(({ service }) => service)];
    const networks = new Set(services.flatMap((service) => Object.keys(service.networks)));
    // A file need not declare the default network, or Docker's own bridge.
    return networks.size <= MAX_SHARED + 2 && Object.keys(volumes).length <= MAX_SHARED;
  });

const environmentSchema = containerSchema.extend({
  /** Set if the environment has a Compose file. */
  compose: composeSchema.optional(),
  /** Copied into the working folder at the start. */
  files: hashSchema.nullable(),
  network: networkSchema,
  healthcheck: healthcheckSchema.nullable(),
});
export type TaskEnvironmentPlan = z.infer<typeof environmentSchema>;

const phaseSchema = z.object({ timeout_seconds: seconds, user: userSchema, network: networkSchema });
export type TaskPhase = z.infer<typeof phaseSchema>;

/** Absent for the main service. */
const sidecarName = z.string().optional();

const stepSchema = z.object({
  /** Null for a task without `[[steps]]`. */
  name: z.string().nullable(),
  instruction: z.string(),
  /** Copied into the working folder before the step. Its `setup.sh`, if any, is then run. */
  files: hashSchema.nullable(),
  healthcheck: healthcheckSchema.nullable(),
  agent: phaseSchema,
  solution: z.object({ files: hashSchema, env: variablesSchema }).nullable(),
  verifier: phaseSchema.extend({
    env: variablesSchema,
    /** Null if the verifier's image has its own `/tests`. */
    tests: hashSchema.nullable(),
    /** Set if the verifier gets an environment of its own, and of the agent's work only `artifacts`. */
    environment: environmentSchema.nullable(),
    collect: z.array(
      z.object({ command: z.string(), timeout_seconds: seconds, user: userSchema, sidecar: sidecarName }),
    ),
  }),
  artifacts: z.array(z.object({ path: z.string(), exclude: z.array(z.string()), sidecar: sidecarName })),
  /** The task ends after this step if any of these rewards is lower. */
  min_rewards: z.record(z.string(), z.number()),
});
export type TaskStep = z.infer<typeof stepSchema>;

export const taskSchema = z.object({
  environment: environmentSchema,
  steps: z.array(stepSchema).min(1),
  reward_strategy: z.enum(["mean", "final"]),
});
export type Task = z.infer<typeof taskSchema>;

/** @throws if the blob is not a task. */
export function parseTask(blob: Uint8Array): Task {
  return taskSchema.parse(JSON.parse(decodeText(blob)));
}

/** Each environment that a task starts: the agent's, then those of its separate verifiers. */
export function environmentsOf({ environment, steps }: Task): TaskEnvironmentPlan[] {
  return [environment, ...steps.flatMap(({ verifier }) => verifier.environment ?? [])];
}

/** Each container that a task starts: its environments, then their sidecars. */
export function containersOf(task: Task): (TaskEnvironmentPlan | TaskSidecar)[] {
  const environments = environmentsOf(task);
  return [...environments, ...environments.flatMap(({ compose }) => compose?.sidecars ?? [])];
}

/** The hash of every snapshot that a task names. */
export function treesOfTask(task: Task): string[] {
  const ofSteps = task.steps.flatMap(({ files, solution, verifier }) => [
    files,
    solution?.files,
    verifier.tests,
  ]);
  const ofEnvironments = environmentsOf(task).flatMap(({ files, compose }) => [
    files,
    ...Object.values(compose?.volumes ?? {}).map((volume) => volume?.files),
  ]);
  const contexts = containersOf(task).map(({ source }) => ("build" in source ? source.build.context : null));
  return [...ofSteps, ...ofEnvironments, ...contexts].filter((hash) => typeof hash === "string");
}

export const BUILT_IN_AGENTS = ["oracle", "nop"] as const;

/** The coding agents that a worker installs by name. */
export const readyAgentNameSchema = z.enum(["claude-code", "codex", "mini-swe-agent"]);
export type ReadyAgentName = z.infer<typeof readyAgentNameSchema>;

export const readyAgentSchema = z.object({
  kind: z.literal("ready"),
  name: readyAgentNameSchema,
  /** In a run's spec it may be `latest`, or another npm tag. In a task's job it is exact. */
  version: z.string().regex(/^\w[\w.+-]*$/),
  model: z.string().min(1),
  upstream: upstreamNameSchema,
  effort: z.string().optional(),
});
export type ReadyAgentSpec = z.infer<typeof readyAgentSchema>;

/** What attempts a task. `oracle` runs the reference solution, and `nop` does nothing. */
export const agentSpecSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.enum(BUILT_IN_AGENTS) }),
  z.object({ kind: z.literal("probe"), probe: taskProbeSchema }),
  z.object({ kind: z.literal("command"), command: z.array(z.string()).min(1) }),
  readyAgentSchema,
]);
export type AgentSpec = z.infer<typeof agentSpecSchema>;

export const rewardsSchema = metricsSchema.refine((rewards) => Object.keys(rewards).length > 0);
export type Rewards = z.infer<typeof rewardsSchema>;

/**
 * Every reward becomes a metric. The one named `reward` is also the check, or without it each that lies between 0
 * and 1. A check passes from 1 up, and has a score only for partial credit.
 */
export function gradeOfRewards(rewards: Rewards, reason?: string): Grade {
  const all = Object.entries(rewards);
  const main = all.filter(([name]) => name === "reward");
  const inRange = all.filter(([, value]) => value >= 0 && value <= 1);
  const scored = [main, inRange].find((some) => some.length > 0) ?? all;
  const checks: Checks = Object.fromEntries(
    scored.map(([name, value]) => [
      name,
      { pass: value >= 1, ...(value > 0 && value < 1 && { score: value }), reason },
    ]),
  );
  return { checks, metrics: rewards };
}
