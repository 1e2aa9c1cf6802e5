import {
  type Blobs,
  type CommandRunJob,
  decodeText,
  fromTextRef,
  type Hash,
  type CommandFailure,
  placeholdersIn,
  type ResultOf,
  type Spend,
  toTextRef,
  type Tree,
  wasTruncated,
} from "@evalfarm/protocol";
import { asText, LIMITS, type Matcher, pathMatcher } from "@evalfarm/util";
import type { Collect, SandboxResult } from "@evalfarm/sandbox";
import {
  byPath,
  bytesOf,
  changesBetween,
  filesOf,
  isToolCache,
  readTree,
  writeEdits,
} from "@evalfarm/workspace";
import { ANSWER_FILE, ANSWER_PATH, type Answer, answerOf } from "./answer.ts";
import { collectedFiles, uploadFiles } from "./collected.ts";
import {
  type CommandResult,
  type JobContext,
  commandFailure,
  repeatVariables,
  runCommand,
  tailOf,
} from "./command.ts";
import { CommandTurns } from "./conversation/command-turns.ts";
import { withUser } from "./conversation/user.ts";

const READ_ONLY_ERROR = /read-only file system|readonly database|unable to open database file/i;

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

/** Runs the app under test on one input, or through one conversation. */
export function runApp(job: CommandRunJob, context: JobContext): Promise<ResultOf<"run">> {
  if (job.conversation === undefined) return attempt(job, context);
  return withUser(job, context, (user) => attempt(job, context, new CommandTurns(user, context.sandbox)));
}

async function attempt(
  job: CommandRunJob,
  context: JobContext,
  turns?: CommandTurns,
): Promise<ResultOf<"run">> {
  const { blobs } = context;
  const before = job.changes ? await readTree(job.folder, blobs) : null;
  const collect = collectFor(job, before);
  const writable = job.sandbox.writable || Boolean(collect?.workspace);
  const result = await runCommand(
    job,
    {
      paths: { output: ANSWER_PATH },
      env: repeatVariables(job),
      stdin: Buffer.from(await fromTextRef(job.input, blobs)),
      writable,
      collect,
      runner: turns,
    },
    context,
  );
  const { answer: last, malformed } = answerOf(result);
  const answer = turns ? { ...last, ...turns.totals } : last;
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
