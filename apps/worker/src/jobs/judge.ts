import { parseJudgeOutput } from "@evalfarm/graders";
import { type JobOf, type ResultOf, decodeText, fromTextRef } from "@evalfarm/protocol";
import { SANDBOX_PATHS } from "@evalfarm/sandbox";
import { type JobContext, commandFailure, runCommand, errorLine } from "./command.ts";

/** Runs a judge command on one blinded item. If the judge fails, that is an error to retry, never a verdict. */
export async function runJudge(job: JobOf<"judge">, context: JobContext): Promise<ResultOf<"judge">> {
  const stdin = Buffer.from(await fromTextRef(job.request, context.blobs));
  const result = await runCommand(
    job,
    { paths: { config_dir: SANDBOX_PATHS.workspace }, stdin, writable: job.sandbox.writable },
    context,
  );
  const failure = commandFailure(job, result);
  if (failure) throw new Error(`the judge ${failure.message}`);
  const judgement = parseJudgeOutput(decodeText(result.stdout), job.allowed);
  if (judgement) return { kind: "judge", ruling: judgement, log: result.log };
  throw new Error(
    `the judge's last line must be {"verdict": …} with one of ${job.allowed.join(", ")}, and was: ${errorLine(result.stdout) || "empty"}`,
  );
}
