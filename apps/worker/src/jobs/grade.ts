import { graderRequest, parseGraderOutput } from "@evalfarm/graders";
import {
  caseSchema,
  type Checks,
  decodeText,
  DEFAULT_CAPS,
  fromTextRef,
  type JobOf,
  type ResultOf,
} from "@evalfarm/protocol";
import { SANDBOX_PATHS } from "@evalfarm/sandbox";
import { type CommandResult, type Tools, ownFailure, runCommand, tellingLine } from "./command.ts";
import { GraderFailure } from "./grader-failure.ts";
import { runTests } from "./tests.ts";

/** The calls cannot be told apart by check, so the grader's model stands for all of them. */
function withJudge(checks: Checks, { spent }: CommandResult): Checks {
  const judge = spent?.model?.answered ?? spent?.model?.asked;
  if (!judge) return checks;
  return Object.fromEntries(Object.entries(checks).map(([name, check]) => [name, { ...check, judge }]));
}

/** A grader command, on one output. Whatever goes wrong here is a fault to retry, never the app's failure. */
export async function runGrader(asked: JobOf<"grade">, tools: Tools): Promise<ResultOf<"grade">> {
  // A tight cap on the app's answer says nothing about how much its grader may log.
  const output_limit = Math.max(asked.sandbox.caps.output_limit, DEFAULT_CAPS.output_limit);
  const job = { ...asked, sandbox: { ...asked.sandbox, caps: { ...asked.sandbox.caps, output_limit } } };
  if (job.check === "tests") return runTests(job, tools);
  const item = caseSchema.parse(JSON.parse(await fromTextRef(job.item, tools.blobs)));
  const result = await runCommand(
    job,
    {
      env: job.artifacts === null ? {} : { EVALFARM_ARTIFACTS: SANDBOX_PATHS.inputs },
      stdin: Buffer.from(graderRequest(item, await fromTextRef(job.output, tools.blobs))),
      writable: job.sandbox.writable,
      inputs: job.artifacts === null ? undefined : await tools.blobs.load(job.artifacts),
    },
    tools,
  );
  const checks = parseGraderOutput(decodeText(result.stdout));
  const failure = ownFailure(job, result);
  // Test runners exit non-zero on a failure. A pass from a grader that then died is not believed.
  const believed =
    !failure || (failure.status === "crashed" && Object.values(checks ?? {}).some((check) => !check.pass));
  if (checks && believed) return { kind: "grade", checks: withJudge(checks, result), log: result.log };
  if (failure) throw new GraderFailure(`the grader ${failure.message}`, result);
  throw new GraderFailure(
    `the grader's last line must be like {"pass": true}, and was: ${tellingLine(result.stdout) || "empty"}`,
    result,
  );
}
