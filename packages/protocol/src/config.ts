import { GIB, KIB, LIMITS, MIB } from "@evalfarm/util";
import * as z from "zod";
import { appSchema, commandSchema, nonEmptyTextSchema, plainTextSchema } from "./apps.ts";
import { RESERVED_NAME } from "./grades.ts";
import { statedLimitsSchema } from "./attempt-limits.ts";
import { checkNameSchema, secondsSchema } from "./cases.ts";
import { scoreSchema } from "./grades.ts";
import { jsonSchema } from "./json.ts";
import { guardrailSchema, measureOf, nameMeasure, objectiveSchema } from "./measures.ts";
import { hostChoiceSchema, registryNameSchema } from "./network.ts";
import { evalNameSchema } from "./provenance.ts";
import { capsSchema, driverChoiceSchema } from "./sandbox.ts";
import { upstreamNameSchema } from "./upstreams.ts";

const text = plainTextSchema;
const path = nonEmptyTextSchema;
const scalar = z
  .union([text, z.number(), z.boolean()], "must be text, a number or a boolean")
  .transform(String);

export const globsSchema = z.array(
  path.refine(
    (glob) => !glob.startsWith("/") && !glob.split("/").includes(".."),
    "must be a relative path or glob inside the workspace",
  ),
);

const UNITS: Readonly<Record<string, number>> = { "": 1, k: KIB, m: MIB, g: GIB };
/** Spells out both letter cases, since a JSON Schema pattern cannot carry the `i` flag. */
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

const mountTableSchema = z.strictObject({
  source: path.describe("A path on the worker's machine."),
  target: path.startsWith("/").describe("Its absolute path in the sandbox."),
});

const sandboxTableSchema = z
  .strictObject({
    driver: driverChoiceSchema.describe(
      "The sandbox driver. Default: `auto`, which prefers Docker. A local run that needs only the `host` image gets bubblewrap instead, if that enforces every limit that Docker does, unless it is resumed and began on Docker. On a farm, pods count as `docker` too.",
    ),
    image: path.describe("An image's name, or `host` for this machine's `/usr`, Python and Node."),
    dockerfile: path.describe("A Dockerfile to build the image from, in its own folder."),
    requirements: path.describe("A pip requirements file to install on `image`, or on `python:3.12-slim`."),
    memory: sizeSchema
      .pipe(capsSchema.shape.memory)
      .describe("Memory, counting written files. Default: 2 GiB. Above it: `out_of_memory`."),
    cpus: capsSchema.shape.cpus.describe("CPU time per second. Default: 2."),
    pids: capsSchema.shape.pids.describe("Processes and threads at once. Default: 512."),
    disk: sizeSchema.pipe(capsSchema.shape.disk).describe("Space in each writable folder. Default: 1 GiB."),
    output_limit: sizeSchema
      .pipe(capsSchema.shape.output_limit)
      .describe(
        "Each of stdout, stderr, `{output}` and the collected files. Default: 8 MiB. Above it: `output_too_large`.",
      ),
    reserve_memory: sizeSchema
      .pipe(capsSchema.shape.memory)
      .describe(
        "Memory that a worker sets aside, and a pod requests. Default: one slot's share, and for a pod `memory`.",
      ),
    reserve_cpus: capsSchema.shape.cpus.describe(
      "Cores that a worker sets aside, and a pod requests. Default: one slot's share, and for a pod 0.5.",
    ),
    runtime: path.describe("A Docker runtime, such as gVisor's `runsc`, or a pod's `runtimeClassName`."),
    mounts: z
      .array(
        z.union(
          [path, mountTableSchema],
          'must be a path, or { source = "data", target = "/data" } with an absolute target',
        ),
      )
      .describe("Read-only data. A plain path appears at its own absolute path."),
    env: z
      .record(z.string().regex(/^[A-Za-z_]\w*$/), scalar)
      .describe("Environment variables. None of yours is inherited."),
    writable: z.boolean().describe("Give the app and the grader a private, writable copy of their folder."),
    upstreams: z.array(upstreamNameSchema).describe("The model upstreams that commands may call."),
    packages: z.array(registryNameSchema).describe("The registries that commands may install from."),
    hosts: hostChoiceSchema.describe(
      "Other hosts that commands may reach, such as `*.example.com`, or `operator` for all that the operator names.",
    ),
  })
  .partial();
export type SandboxTable = z.infer<typeof sandboxTableSchema>;

/** Each value is a column's name. The descriptions are of the case fields themselves. */
const columnsSchema = z
  .strictObject({
    id: path.describe("Unique. Default: a hash of the input, with `-2`, `-3` and so on for duplicates."),
    input: path.describe(
      "Required. The app's stdin: text as written, anything else as JSON. For a prompt it may be a list of messages, or the columns `input.NAME`.",
    ),
    expected: path.describe("The answer that the grader compares with."),
    check: path.describe(
      "This case's check, overriding that of `[grader]` or of the first of `[[graders]]`.",
    ),
    labels: path.describe("The labels that this case chooses from."),
    tags: path.describe("Results are given, and guarded, by tag. The first one stratifies `--limit`."),
    group: path.describe("Related cases, which count once in statistics and share a side of the split."),
    split: path.describe("`tuning`, `held_out` or `sealed`."),
    held_out: path.describe("`true` or `false`, instead of `split`."),
    suite: path.describe("`capability`, or `regression` for a case that must never break."),
    source: path.describe("Where the case came from, as in a case manifest."),
    difficulty: path.describe("How hard the case is, in your own terms."),
    expect_action: path.describe("Whether the app should act, or decline. The health check reads it."),
    timeout_seconds: path.describe("This case's timeout, overriding the config's."),
    image: path.describe("The image of this case's app and grader."),
    files: path.describe("A folder, relative to the case file, to lay over the workspace."),
    grader_files: path.describe("A folder that only this case's grader gets."),
    rubric: path.describe("Statements to add to the config's rubric, one per line."),
    attachments: path.describe("For a prompt: a list of images and PDFs, relative to the case file."),
    turns: path.describe(
      "The user's messages after `input`, as a list or one per line. A command needs `[user]` for them.",
    ),
    persona: path.describe("Who the simulated user is."),
    goal: path.describe("What the simulated user wants. With no `input`, it writes the first message too."),
  })
  .partial();
export type Columns = z.infer<typeof columnsSchema>;

export const repeatsSchema = z.int().min(1).max(1_000_000);
export const shardsSchema = z.int().min(1).max(LIMITS.shards);
export const resultSuffixSchema = z.enum([".json", ".xml", ".eval"]);
export const resultFormatSchema = z.enum(["auto", "inspect", "promptfoo", "junit", "harbor"]);
export type ResultFormat = z.infer<typeof resultFormatSchema>;

export const MAX_ITERATIONS = 1000;

/** The keys that the decision engine reads. */
export const rulesSchema = z.object({
  rules: z
    .enum(["paired", "strict"])
    .default("paired")
    .describe("`paired` allows for noise. `strict` rolls back on any lost held-out pass."),
  objective: objectiveSchema
    .default("quality")
    .describe("What to improve: the score, the cost, the duration, or a metric."),
  guardrails: z
    .array(guardrailSchema)
    .default([])
    .describe("What must not worsen. Any other check or tag may not fall beyond noise."),
  cost_metric: z
    .enum(["auto", "cost", "tokens", "duration"])
    .default("auto")
    .describe("What counts as cost. `auto` is dollars if known, else tokens."),
  max_cost_ratio: z
    .number()
    .positive()
    .default(1)
    .describe("The maximum cost of a merge, as a multiple of the baseline's."),
  max_quality_drop: z
    .number()
    .min(0)
    .lt(1)
    .default(0.05)
    .describe("The maximum loss of score that a saving may cause."),
  min_effect: z
    .number()
    .gt(0)
    .lt(1)
    .optional()
    .describe("The smallest gain worth finding, to compare with the noise."),
  max_iterations: z.int().min(1).max(MAX_ITERATIONS).default(5).describe("The maximum number of iterations."),
  stall_after: z
    .int()
    .min(1)
    .default(2)
    .describe("Triage the failures after this many iterations without a keep."),
  early_dropping: z
    .boolean()
    .default(true)
    .describe("Race each edit on the tuning cases, and drop a loser early. `false` measures all in full."),
  leak_min_chars: z
    .int()
    .min(4)
    .default(12)
    .describe("The minimum length of case text that counts as a leak."),
  paste_check: z.boolean().default(true).describe("Roll back edits that paste the text of a tuning case."),
});
export type Rules = z.infer<typeof rulesSchema>;

/** The keys that set a climb's width and pace. */
export const searchSchema = z.object({
  candidates: z
    .int()
    .min(1)
    .max(32)
    .default(1)
    .describe("Proposals made side by side in each iteration, each aimed at another cluster of failures."),
  max_attempts: z
    .int()
    .positive()
    .optional()
    .describe("A climb's attempts in all, the final test's included. A suite's tests each count as one."),
});

export function findRulesConflict({
  rules,
  objective,
  guardrails,
}: Pick<Rules, "rules"> & Gate): string | undefined {
  if (rules === "strict" && (typeof objective === "object" || guardrails.length > 0)) {
    return 'rules = "strict" looks only at passes and cost, so it takes no guardrails and no metric as the objective. Use rules = "paired".';
  }
  const names = guardrails.map((guardrail) => nameMeasure(measureOf(guardrail)));
  const twice = names.find((name, index) => names.indexOf(name) < index);
  return twice && `two guardrails are on the ${twice}. Keep one.`;
}

/** The rules that `diff` shares with a climb. */
export const gateSchema = rulesSchema.pick({ objective: true, guardrails: true });
export type Gate = z.infer<typeof gateSchema>;

const agentTableSchema = z.strictObject({
  name: path.describe("`claude-code`, `codex` or `mini-swe-agent`; in a matrix also `oracle` or `nop`."),
  version: path.optional().describe("The version of its package. Default: the latest when the run starts."),
  model: path.optional().describe("The model that it calls."),
  upstream: path
    .optional()
    .describe(
      "The upstream that serves the model. Default: `anthropic` for Claude Code, `openai` for Codex.",
    ),
  effort: path.optional().describe("Its reasoning effort."),
});

/** The texts of a config's `agent`, any of which may have placeholders. */
export function agentWords(agent: Config["agent"] = []): string[] {
  return typeof agent === "string" ? [agent] : Object.values(agent);
}

export const modelChoiceSchema = z.strictObject({
  model: path.describe("The model's name."),
  upstream: upstreamNameSchema.describe("The upstream that serves the model."),
  effort: path.optional().describe("Sent as the API's reasoning effort."),
  max_tokens: z
    .int()
    .positive()
    .optional()
    .describe("The maximum length of a reply. Default: 16,000 on Anthropic's API, else the server's."),
});
export type ModelChoice = z.infer<typeof modelChoiceSchema>;

export const userTableSchema = modelChoiceSchema.partial().extend({
  max_turns: z
    .int()
    .min(1)
    .max(1000)
    .default(12)
    .describe("The simulated user stops after this many replies, and the attempt is graded as it stands."),
});
export type UserTable = z.infer<typeof userTableSchema>;

/** The graders' own settings. `@evalfarm/graders` knows their keys and validates them. */
export const checkSettingsSchema = z.object({}).catchall(jsonSchema);

/** The keys of `[grader]` that no single grader owns. `strictConfigSchema` in `@evalfarm/graders` adds the rest. */
const graderTableSchema = z.looseObject({
  check: checkNameSchema
    .optional()
    .describe(
      "How outputs are graded, unless a case's `check` column says otherwise. By default the other keys imply it. With none it is `exact`, or `number` if every expected answer is a worked solution.",
    ),
  dir: path.optional().describe("The folder that `command` runs in, with the case's `grader_files` on top."),
  command: commandSchema
    .optional()
    .describe("The grading program, or for `tests` a command that writes a JUnit report to `{output}`."),
  ...modelChoiceSchema.partial().shape,
  threshold: scoreSchema
    .optional()
    .describe("The lowest score that passes, where the grader gives no `pass`. By default 1."),
  grade_twice: z
    .int()
    .min(0)
    .max(1000)
    .optional()
    .describe(
      "How many outputs are graded a second time, to detect an inconsistent command or judge. By default 10.",
    ),
});

/** The keys that only an entry of `[[graders]]` has. */
export const graderRoleSchema = z.object({
  name: path
    .refine((name) => name !== RESERVED_NAME, `must not be "${RESERVED_NAME}"`)
    .describe("Unique. It names the grader's check, unless the grader names its own."),
  weight: z
    .number()
    .nonnegative()
    .max(1e6)
    .optional()
    .describe("The weight of each of its checks in an attempt's score. By default 1."),
  required: z.boolean().optional().describe("Whether an attempt that fails one of its checks scores 0."),
  column: path
    .optional()
    .describe(
      "The column that it reads in place of `expected`, or of a judge's `rubric`. It skips the cases that have nothing there.",
    ),
  negate: z.boolean().optional().describe("Whether its checks pass where they would fail, and the reverse."),
});

const builtInProposerSchema = modelChoiceSchema.extend({
  guidance: text.max(10_000).optional().describe("What the model should know about the app or the goal."),
});

/** An eval's config file, as users write it. */
export const configSchema = z.strictObject({
  name: evalNameSchema
    .optional()
    .describe("The name by which the eval's runs are listed and compared. Default: its folder's."),
  workspace: path
    .optional()
    .describe(
      "The folder that commands get a snapshot of. Default: the config's, but none for a ready agent.",
    ),
  ignore: globsSchema.default([]).describe("Globs to leave out of the snapshot."),
  app_needs: globsSchema
    .default([])
    .describe("Globs that the app gets even though they look like credentials or cases."),
  cases: path.optional().describe("The case file, or with `evaluate` a case manifest."),
  columns: columnsSchema
    .default({})
    .describe("The column that holds each case field, if it has another name."),
  held_out: path.optional().describe("A split file."),
  exclude_cases: z.array(path).default([]).describe("Ids or globs of cases to leave out. Each must match."),
  seed: z.int().default(0).describe("Seeds `EVALFARM_SEED`, the automatic split and `--limit`."),

  run: appSchema
    .optional()
    .describe(
      "The app's command, run once per attempt, which may use `{repeat}` and `{output}`. Or a table for a prompt or a deployed endpoint, which needs no sandbox.",
    ),
  user: userTableSchema
    .optional()
    .describe(
      "A simulated user, who gets a case's `persona` and `goal` and goes on after its `turns`. Leave it empty for `turns` alone. A command then runs once per turn in one sandbox, with the messages as JSON on stdin. The last reply is the output, and a `rubric` is judged on the whole conversation.",
    ),
  collect: globsSchema
    .default([])
    .describe("Globs of the files that the app leaves for its grader. It makes the workspace writable."),
  grader: graderTableSchema.default({}).describe("How the outputs of `run` are graded."),
  graders: z
    .array(graderTableSchema.extend(graderRoleSchema.shape))
    .max(LIMITS.graders)
    .default([])
    .describe("Instead of `grader`: several, each of which grades every attempt."),

  tasks: path
    .optional()
    .describe("Instead of `cases` and `run`: an agent task in Harbor's format, or a folder of them."),
  agent: z
    .union(
      [nonEmptyTextSchema, commandSchema, agentTableSchema],
      'must be "oracle", "nop", a table such as { name = "claude-code", model = "…" }, or a list of arguments such as ["{python}", "agent.py"]',
    )
    .optional()
    .describe(
      "What attempts the tasks: `oracle`, `nop`, a ready agent's table, or a command, which gets the instruction on stdin and as `{instruction}`.",
    ),

  evaluate: commandSchema
    .optional()
    .describe(
      "Instead of `run`: a suite that grades itself, and writes a result file to `{output}` or into `{output_dir}`. It may use `{repeat}`, `{shard}` and `{shards}`.",
    ),
  shards: shardsSchema
    .default(1)
    .describe(
      "How many sandboxes share a suite's cases. Shards count from 1 and get the same seed. Each needs at least one case, and no case may be in two.",
    ),
  result_suffix: resultSuffixSchema.default(".json").describe("The extension of a suite's `{output}`."),
  format: resultFormatSchema.default("auto").describe("The format of a suite's result file."),
  threshold: z.number().default(1).describe("The lowest numeric score that passes in a suite's results."),

  repeats: repeatsSchema.optional().describe("Attempts per case. Default: 3 with `run`, else 1."),
  timeout_seconds: secondsSchema
    .optional()
    .describe(
      "Per command. Default: 60 with `run`, or 300 for a prompt, a task's own for its agent, else 3600.",
    ),
  budget_usd: z.number().positive().optional().describe("The maximum cost of the run's model calls."),
  limits: statedLimitsSchema
    .optional()
    .describe("Limits on each attempt of `run`. Past one: `over_limit`. Default: a share of `budget_usd`."),
  matrix: z
    .record(z.string(), z.array(scalar).min(1))
    .optional()
    .describe(
      "Lists of placeholder values, whose combinations are the variants. These are named like `small` for one key, and `model=small,effort=low` for several.",
    ),
  variants: z
    .array(z.object({ name: path.describe("The variant's name.") }).catchall(scalar))
    .min(1)
    .optional()
    .describe("Instead of `matrix`: a name and placeholder values for each variant."),
  sandbox: sandboxTableSchema.default({}).describe("What commands run in, and their resource limits."),

  allow: globsSchema.min(1).optional().describe("Globs of the files that a climb may edit, add or delete."),
  propose: z
    .union(
      [commandSchema, builtInProposerSchema],
      'must be a list of arguments, such as ["{python}", "propose.py"], or { model = "…", upstream = "…" }',
    )
    .optional()
    .describe("A climb's proposer: a command, or a table for the built-in one."),
  hide: globsSchema.default([]).describe("Globs that the proposer does not get."),
  propose_sees: globsSchema
    .optional()
    .describe("If set, the only globs that the proposer gets besides `allow`."),
  propose_context: z.array(path).default([]).describe("More folders for the proposer, at `/context/NAME`."),
  propose_scratch: globsSchema.default([]).describe("Globs whose changes by the proposer are discarded."),
  propose_timeout_seconds: secondsSchema.optional().describe("Default: `timeout_seconds` if set, else 900."),
  propose_sandbox: sandboxTableSchema
    .omit({ driver: true, writable: true })
    .default({})
    .describe("Overrides keys of `[sandbox]` for the proposer, except `driver` and `writable`."),
  ...rulesSchema.shape,
  max_iterations: rulesSchema.shape.max_iterations
    .unwrap()
    .optional()
    .describe("The maximum number of iterations. Default: 5, or with `max_attempts` up to 1,000."),
  ...searchSchema.shape,
  baseline_variant: path
    .optional()
    .describe(
      "The variant that a cost or latency climb steps down from. Default: the last, or with `--from` the one that the earlier climb recommended.",
    ),
});
export type Config = z.infer<typeof configSchema>;

export type GraderTable = Config["grader"] & Partial<z.infer<typeof graderRoleSchema>>;

/** A config's graders, in whichever form it has them. */
export function graderTables({ grader, graders: [first, ...rest] }: Config): [GraderTable, ...GraderTable[]] {
  return [first ?? grader, ...rest];
}

/** Where a grader's keys are written, for a message. */
export function graderHeader(name: string | null | undefined): string {
  return name ? `the grader ${JSON.stringify(name)}` : "[grader]";
}

/** The config of `judge-run`. The judge is `command` if that is set, and otherwise `model`. */
export const judgeConfigSchema = modelChoiceSchema.partial({ upstream: true }).extend({
  command: commandSchema
    .optional()
    .describe("Your own judge, which `model` then only names. It may use `{config_dir}` and `{model}`."),
  timeout_seconds: secondsSchema.default(300).describe("The timeout per item."),
  budget_usd: configSchema.shape.budget_usd,
  ignore: globsSchema.default([]).describe("Globs to leave out of the judge's copy of this folder."),
  sandbox: sandboxTableSchema.default({}).describe("The same keys as an eval's `[sandbox]`."),
});
export type JudgeConfig = z.infer<typeof judgeConfigSchema>;

export const variantSchema = z.object({ name: z.string().min(1), values: z.record(z.string(), z.string()) });
export type Variant = z.infer<typeof variantSchema>;
