import { parseJudgeOutput } from "@evalfarm/graders";
import { type JobOf, type ResultOf, decodeText, fromTextRef } from "@evalfarm/protocol";
import { SANDBOX_PATHS } from "@evalfarm/sandbox";
import { type Tools, ownFailure, runCommand, tellingLine } from "./command.ts";

/** Runs a judge command on one blinded item. If the judge fails, that is an error to retry, never a verdict. */
export async function runJudge(job: JobOf<"judge">, tools: Tools): Promise<ResultOf<"judge">> {
  const stdin = Buffer.from(await fromTextRef(job.request, tools.blobs));
  const result = await runCommand(
    job,
    { paths: { config_dir: SANDBOX_PATHS.workspace }, stdin, writable: job.sandbox.writable },
    tools,
  );
  const failure = ownFailure(job, result);
  if (failure) throw new Error(`the judge ${failure.message}`);
  const judgement = parseJudgeOutput(decodeText(result.stdout), job.allowed);
  if (judgement) return { kind: "judge", ruling: judgement, log: result.log };
  throw new Error(
    `the judge's last line must be {"verdict": …} with one of ${job.allowed.join(", ")}, and was: ${tellingLine(result.stdout) || "empty"}`,
  );
}
