import { graderRequest, parseGraderOutput } from "@evalfarm/graders";
import {
  caseSchema,
  decodeText,
  DEFAULT_CAPS,
  fromTextRef,
  type GraderVerdict,
  type JobOf,
  type ResultOf,
} from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import { SANDBOX_PATHS } from "@evalfarm/sandbox";
import { readTree } from "@evalfarm/workspace";
import { type CommandResult, type JobContext, commandFailure, runCommand, errorLine } from "./command.ts";
import { GraderFailure } from "./grader-failure.ts";
import { runTests } from "./tests.ts";

const ATTACHMENTS_FOLDER = "/context/attachments";

/** Records the model that the grader called as the judge of every check, since its calls cannot be attributed to single checks. */
function withJudge({ checks }: GraderVerdict, { spent }: CommandResult): GraderVerdict["checks"] {
  const judge = spent?.model?.answered ?? spent?.model?.asked;
  if (!judge) return checks;
  return Object.fromEntries(Object.entries(checks).map(([name, check]) => [name, { ...check, judge }]));
}

/** Runs a grader command on one output. If the grader fails, that is an error to retry, never a failure of the app. */
export async function runGrader(requested: JobOf<"grade">, context: JobContext): Promise<ResultOf<"grade">> {
  // A low output_limit is meant for the app's answer, and must not cut off the grader's logs.
  const output_limit = Math.max(requested.sandbox.caps.output_limit, DEFAULT_CAPS.output_limit);
  const job = {
    ...requested,
    sandbox: { ...requested.sandbox, caps: { ...requested.sandbox.caps, output_limit } },
  };
  if (job.check === "tests") return runTests(job, context);
  const item = caseSchema.parse(JSON.parse(await fromTextRef(job.item, context.blobs)));
  const output = await fromTextRef(job.output, context.blobs);
  const transcript = JSON.parse(await fromTextRef(job.transcript, context.blobs)) as Json;
  const attached = job.attachments ? await readTree(job.attachments, context.blobs) : undefined;
  const attachments = attached?.map(({ path }) => `${ATTACHMENTS_FOLDER}/${path}`);
  const result = await runCommand(
    job,
    {
      env: job.artifacts === null ? {} : { EVALFARM_ARTIFACTS: SANDBOX_PATHS.inputs },
      stdin: Buffer.from(graderRequest(item, { output, transcript, usage: job.usage, attachments })),
      ...(job.attachments && { context: { [ATTACHMENTS_FOLDER]: context.blobs.snapshot(job.attachments) } }),
      writable: job.sandbox.writable,
      inputs: job.artifacts === null ? undefined : await context.blobs.load(job.artifacts),
    },
    context,
  );
  const verdict = parseGraderOutput(decodeText(result.stdout));
  const failure = commandFailure(job, result);
  if (verdict !== null && typeof verdict === "object") {
    // Test runners exit non-zero when a test fails, so accept a failing result after a crash. Do not accept a passing one.
    const isFailing = Object.values(verdict.checks).some(({ pass, score }) => !(pass ?? score === 1));
    if (!failure || (failure.status === "crashed" && isFailing)) {
      return { kind: "grade", ...verdict, checks: withJudge(verdict, result), log: result.log };
    }
  }
  const problem = failure?.message ?? verdict;
  if (typeof problem === "string") throw new GraderFailure(`the grader ${problem}`, result);
  throw new GraderFailure(
    `the grader's last line must be like {"pass": true} or {"score": 0.8}, and was: ${errorLine(result.stdout) || "empty"}`,
    result,
  );
}
