import {
  type Blobs,
  type CommandRunJob,
  decodeText,
  fromTextRef,
  type Hash,
  jsonSchema,
  metricsSchema,
  type CommandFailure,
  placeholdersIn,
  type ResultOf,
  type Spend,
  toTextRef,
  type Tree,
  wasTruncated,
} from "@evalfarm/protocol";
import { asText, describeExcess, excessInJson, LIMITS, type Matcher, pathMatcher } from "@evalfarm/util";
import { describeWrongField, parseLenientJson } from "@evalfarm/graders";
import { type Collect, SANDBOX_PATHS, type SandboxResult } from "@evalfarm/sandbox";
import {
  byPath,
  bytesOf,
  changesBetween,
  filesOf,
  isToolCache,
  readTree,
  writeEdits,
} from "@evalfarm/workspace";
import * as z from "zod";
import { collectedFiles, uploadFiles } from "./collected.ts";
import {
  type CommandResult,
  type JobContext,
  commandFailure,
  repeatVariables,
  runCommand,
  tailOf,
} from "./command.ts";

const ANSWER_FILE = "output.json";
const READ_ONLY_ERROR = /read-only file system|readonly database|unable to open database file/i;

/** Providers nest objects of details beside their token counts, and only the counts are kept. */
function numbersIn(usage: Record<string, unknown>): Record<string, number> {
  return Object.fromEntries(
    Object.entries(usage).filter((entry): entry is [string, number] => Number.isFinite(entry[1])),
  );
}

/** The JSON that an app may write to {output}. Other keys are dropped, so that an app cannot set its own grade. */
const answerSchema = z.object({
  output: jsonSchema,
  usage: z.record(z.string(), z.unknown()).transform(numbersIn).nullish(),
  cost_usd: z.number().nonnegative().nullish(),
  stop_reason: z.string().max(200).nullish(),
  transcript: jsonSchema.optional(),
  metrics: metricsSchema.nullish(),
});
type Answer = z.infer<typeof answerSchema>;

/** @param before the workspace at the start, if only the app's changes are to be collected. */
function collectFor(job: CommandRunJob, before: Tree | null): Collect | undefined {
  const workspace = job.changes || job.collect.length > 0;
  if (!workspace && !placeholdersIn(job.command).has("output")) return undefined;
  const isWanted = artifactMatcher(job);
  const files = filesOf(before ?? []);
  return {
    workspace,
    attributes: job.changes,
    keep: (folder, path) => (folder === "outputs" ? path === ANSWER_FILE : isWanted(path)),
    known: byPath(files),
    // A first commit stores a copy of the whole workspace, which is not the app's own output.
    maxBytes: job.sandbox.caps.output_limit + Math.min(bytesOf(files), LIMITS.outputBytes),
  };
}

function artifactMatcher({ collect, changes }: CommandRunJob): Matcher {
  const isCollected = pathMatcher(collect.length > 0 ? collect : ["*"]);
  // A cache can stand in for a source file, as a .pyc does for a test.
  return changes ? (path) => isCollected(path) && !isToolCache(path) : isCollected;
}

/** Uploads the collected files and returns the hash of their list. A link is only ever listed. */
async function uploadArtifacts(
  job: CommandRunJob,
  before: Tree | null,
  { collected }: SandboxResult,
  blobs: Blobs,
): Promise<Hash> {
  const isWanted = artifactMatcher(job);
  const left = collected.workspace.filter(({ kind, path }) =>
    before ? !isToolCache(path) : kind === "file",
  );
  const edits = changesBetween(before ?? [], left).filter(({ path }) => isWanted(path));
  await uploadFiles(collectedFiles(edits), blobs);
  return writeEdits(edits, blobs);
}

function answerOf(result: SandboxResult): { answer: Answer; malformed: CommandFailure | null } {
  const printed = { output: decodeText(result.stdout) };
  const [file] = collectedFiles(result.collected.outputs);
  if (!file) return { answer: printed, malformed: null };
  const written = file.content.toString();
  const json = parseLenientJson(written);
  const parsed = answerSchema.safeParse(json);
  if (parsed.success) return { answer: parsed.data, malformed: null };
  const path = parsed.error.issues[0]?.path ?? [];
  const [key] = path;
  if (key === "metrics") {
    const message = `wrote to {output} ${describeWrongField(json, path)}`;
    const answer = answerSchema.omit({ metrics: true }).safeParse(json).data ?? { output: written };
    return { answer, malformed: { status: "crashed", message } };
  }
  const problem = key === undefined ? "no JSON object" : `a missing or wrong "${String(key)}"`;
  const excess = excessInJson(written);
  const message = excess
    ? `wrote JSON to {output} that ${describeExcess(excess)}`
    : `wrote ${problem} to {output}, which takes {"output": …}`;
  return { answer: { output: written }, malformed: { status: "crashed", message } };
}

function withReadOnlyHint(failure: CommandFailure | null, result: SandboxResult): CommandFailure | null {
  if (failure?.status !== "crashed" || !READ_ONLY_ERROR.test(tailOf(result.stderr))) return failure;
  const hint = "The workspace is read-only: write to /tmp, or set writable = true in [sandbox]";
  return { ...failure, message: `${failure.message}. ${hint}` };
}

/** The gateway's metering overrides the usage that the app reports. Otherwise an edit could claim to be cheap. */
function spentBy(answer: Answer, { spent }: CommandResult): Omit<Spend, "duration_ms"> {
  const stop_reason = answer.stop_reason ?? null;
  if (!spent) {
    return { usage: answer.usage ?? null, cost_usd: answer.cost_usd ?? null, stop_reason, model: null };
  }
  return {
    ...spent,
    usage: spent.usage ?? { total_tokens: 0 },
    stop_reason: wasTruncated(spent) ? spent.stop_reason : (stop_reason ?? spent.stop_reason),
  };
}

/** Runs the app under test on one input. */
export async function runApp(job: CommandRunJob, context: JobContext): Promise<ResultOf<"run">> {
  const { blobs } = context;
  const before = job.changes ? await readTree(job.folder, blobs) : null;
  const collect = collectFor(job, before);
  const writable = job.sandbox.writable || Boolean(collect?.workspace);
  const result = await runCommand(
    job,
    {
      paths: { output: `${SANDBOX_PATHS.outputs}/${ANSWER_FILE}` },
      env: repeatVariables(job),
      stdin: Buffer.from(await fromTextRef(job.input, blobs)),
      writable,
      collect,
    },
    context,
  );
  const { answer, malformed } = answerOf(result);
  const failure = commandFailure(job, result) ?? malformed;
  return {
    kind: "run",
    failure: writable ? failure : withReadOnlyHint(failure, result),
    output: await toTextRef(asText(answer.output), blobs),
    stderr: await toTextRef(decodeText(result.stderr), blobs),
    transcript: await toTextRef(JSON.stringify(answer.transcript ?? null), blobs),
    artifacts: collect?.workspace && !failure ? await uploadArtifacts(job, before, result, blobs) : null,
    metrics: answer.metrics ?? undefined,
    spend: { duration_ms: Math.round(result.durationMs), ...spentBy(answer, result) },
    log: result.log,
  };
}
