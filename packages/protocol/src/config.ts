import { GIB, KIB, LIMITS, MIB } from "@evalfarm/util";
import * as z from "zod";
import { checkNameSchema, secondsSchema } from "./cases.ts";
import { jsonSchema } from "./json.ts";
import { capsSchema, driverChoiceSchema } from "./sandbox.ts";
import { upstreamNameSchema } from "./upstreams.ts";

const text = z.string().refine((value) => !value.includes("\0"), "must not hold a NUL character");
export const nonEmptyTextSchema = text.min(1);
const path = nonEmptyTextSchema;
const scalar = z
  .union([text, z.number(), z.boolean()], "must be text, a number or a boolean")
  .transform(String);

export const commandSchema = z
  .array(text, 'must be a list of arguments, such as ["{python}", "app.py"]; no shell splits it')
  .refine((command) => Boolean(command[0]), "must start with a program");

export const globsSchema = z.array(
  path.refine(
    (glob) => !glob.startsWith("/") && !glob.split("/").includes(".."),
    "must be a relative path or glob inside the workspace",
  ),
);

const UNITS: Readonly<Record<string, number>> = { "": 1, k: KIB, m: MIB, g: GIB };
/** With no `i` flag, which a JSON Schema's pattern would lose. */
const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kmgKMG])[iI]?)?[bB]?$/;
const NOT_A_SIZE = 'must be a size, such as "512m", "2g" or a number of bytes';

function toBytes(size: number | string): number {
  if (typeof size === "number") return size;
  const [, amount, unit = ""] = SIZE.exec(size) ?? [];
  return Math.round(Number(amount) * (UNITS[unit.toLowerCase()] ?? 1));
}
export const sizeSchema = z
  .union([z.int(), z.string().regex(SIZE, NOT_A_SIZE)], NOT_A_SIZE)
  .transform(toBytes);

const sandboxTableSchema = z
  .strictObject({
    driver: driverChoiceSchema,
    image: path,
    dockerfile: path,
    requirements: path,
    memory: sizeSchema.pipe(capsSchema.shape.memory),
    cpus: capsSchema.shape.cpus,
    pids: capsSchema.shape.pids,
    disk: sizeSchema.pipe(capsSchema.shape.disk),
    output_limit: sizeSchema.pipe(capsSchema.shape.output_limit),
    reserve_memory: sizeSchema.pipe(capsSchema.shape.memory),
    reserve_cpus: capsSchema.shape.cpus,
    runtime: path,
    mounts: z.array(
      z.union(
        [path, z.strictObject({ source: path, target: path.startsWith("/") })],
        'must be a path, or { source = "data", target = "/data" } with an absolute target',
      ),
    ),
    env: z.record(z.string().regex(/^[A-Za-z_]\w*$/), scalar),
    writable: z.boolean(),
    upstreams: z.array(upstreamNameSchema),
  })
  .partial();
export type SandboxTable = z.infer<typeof sandboxTableSchema>;

/** For each field of a case, the column that holds it where the file has another name. */
const columnsSchema = z
  .strictObject({
    id: path,
    input: path,
    expected: path,
    check: path,
    labels: path,
    tags: path,
    group: path,
    split: path,
    held_out: path,
    suite: path,
    source: path,
    difficulty: path,
    expect_action: path,
    timeout_seconds: path,
    image: path,
    files: path,
    grader_files: path,
    rubric: path,
  })
  .partial();
export type Columns = z.infer<typeof columnsSchema>;

export const repeatsSchema = z.int().min(1).max(1_000_000);
export const shardsSchema = z.int().min(1).max(LIMITS.shards);
export const resultSuffixSchema = z.enum([".json", ".xml", ".eval"]);
export const resultFormatSchema = z.enum(["auto", "inspect", "promptfoo", "junit"]);
export type ResultFormat = z.infer<typeof resultFormatSchema>;

/** The keys that the decision engine reads. */
export const rulesSchema = z.object({
  rules: z.enum(["paired", "strict"]).default("paired"),
  objective: z.enum(["quality", "cost", "latency"]).default("quality"),
  cost_metric: z.enum(["auto", "cost", "tokens", "duration"]).default("auto"),
  max_cost_ratio: z.number().positive().default(1),
  max_quality_drop: z.number().min(0).lt(1).default(0.05),
  min_effect: z.number().gt(0).lt(1).optional(),
  max_iterations: z.int().min(1).max(1000).default(5),
  stall_after: z.int().min(1).default(2),
  early_dropping: z.boolean().default(true),
  leak_min_chars: z.int().min(4).default(12),
  paste_check: z.boolean().default(true),
});
export type Rules = z.infer<typeof rulesSchema>;

export const modelChoiceSchema = z.strictObject({
  model: path,
  upstream: upstreamNameSchema,
  effort: path.optional(),
  max_tokens: z.int().positive().optional(),
});
export type ModelChoice = z.infer<typeof modelChoiceSchema>;

/** The graders' own settings. `@evalfarm/graders` knows their keys and validates them. */
export const checkSettingsSchema = z.object({}).catchall(jsonSchema);

/** The keys of `[grader]` that no single grader owns. `strictConfigSchema` in `@evalfarm/graders` adds the rest. */
const graderTableSchema = z
  .looseObject({
    check: checkNameSchema.describe(
      "How outputs are graded, unless a case's `check` column says otherwise. By default the other keys imply it. With none it is `exact`, or `number` if every expected answer is a worked solution.",
    ),
    dir: path.describe("The folder that `command` runs in, with the case's `grader_files` on top."),
    command: commandSchema.describe(
      "The grading program, or for `tests` a command that writes a JUnit report to `{output}`.",
    ),
    ...modelChoiceSchema.shape,
    grade_twice: z
      .int()
      .min(0)
      .max(1000)
      .describe(
        "How many outputs are graded a second time, to detect an inconsistent command or judge. By default 10.",
      ),
  })
  .partial();

export const builtInProposerSchema = modelChoiceSchema.extend({
  /** What the model should know of the app or the goal. */
  guidance: text.max(10_000).optional(),
});

/** A config file as users write it. Its paths are relative to the file. */
export const configSchema = z.strictObject({
  workspace: path.default("."),
  ignore: globsSchema.default([]),
  app_needs: globsSchema.default([]),
  cases: path.optional(),
  columns: columnsSchema.default({}),
  held_out: path.optional(),
  exclude_cases: z.array(path).default([]),
  seed: z.int().default(0),

  run: commandSchema.optional(),
  collect: globsSchema.default([]),
  grader: graderTableSchema.default({}),

  evaluate: commandSchema.optional(),
  shards: shardsSchema.default(1),
  result_suffix: resultSuffixSchema.default(".json"),
  format: resultFormatSchema.default("auto"),
  threshold: z.number().default(1),

  repeats: repeatsSchema.optional(),
  timeout_seconds: secondsSchema.optional(),
  budget_usd: z.number().positive().optional(),
  matrix: z.record(z.string(), z.array(scalar).min(1)).optional(),
  variants: z
    .array(z.object({ name: path }).catchall(scalar))
    .min(1)
    .optional(),
  sandbox: sandboxTableSchema.default({}),

  allow: globsSchema.min(1).optional(),
  propose: z
    .union(
      [commandSchema, builtInProposerSchema],
      'must be a list of arguments, such as ["{python}", "propose.py"], or { model = "…", upstream = "…" }',
    )
    .optional(),
  hide: globsSchema.default([]),
  propose_sees: globsSchema.optional(),
  propose_context: z.array(path).default([]),
  propose_scratch: globsSchema.default([]),
  propose_timeout_seconds: secondsSchema.optional(),
  propose_sandbox: sandboxTableSchema.omit({ driver: true, writable: true }).default({}),
  ...rulesSchema.shape,
});
export type Config = z.infer<typeof configSchema>;

/** A judge is a command, or else a model that an upstream serves. */
export const judgeConfigSchema = modelChoiceSchema.partial({ upstream: true }).extend({
  command: commandSchema.optional(),
  timeout_seconds: secondsSchema.default(300),
  budget_usd: configSchema.shape.budget_usd,
  ignore: globsSchema.default([]),
  sandbox: sandboxTableSchema.default({}),
});
export type JudgeConfig = z.infer<typeof judgeConfigSchema>;

export const variantSchema = z.object({ name: z.string().min(1), values: z.record(z.string(), z.string()) });
export type Variant = z.infer<typeof variantSchema>;
