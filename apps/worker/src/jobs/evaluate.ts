import { type JobOf, type ResultOf, placeholdersIn } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { SANDBOX_PATHS } from "@evalfarm/sandbox";
import { collectedFiles } from "./collected.ts";
import { type JobContext, finishedCommand, repeatVariables, runCommand } from "./command.ts";

/** Runs a self-grading suite, and uploads the result file that it writes. */
export async function runSuite(job: JobOf<"evaluate">, context: JobContext): Promise<ResultOf<"evaluate">> {
  const resultFile = `result${job.suffix}`;
  const choosesFileName = !placeholdersIn(job.command).has("output");
  const result = await runCommand(
    job,
    {
      paths: { output: `${SANDBOX_PATHS.outputs}/${resultFile}`, output_dir: SANDBOX_PATHS.outputs },
      env: repeatVariables(job),
      writable: true,
      collect: {
        workspace: false,
        keep: (_folder, path) => (choosesFileName ? path.endsWith(job.suffix) : path === resultFile),
        maxBytes: LIMITS.resultFileBytes,
      },
    },
    context,
  );
  const finished = await finishedCommand(job, result, context);
  const [file, another] = collectedFiles(result.collected.outputs);
  if (file && another) {
    const message = `left both ${file.path} and ${another.path} in {output_dir}, which takes one result`;
    return { kind: "evaluate", ...finished, failure: { status: "crashed", message }, file: null };
  }
  return { kind: "evaluate", ...finished, file: file ? await context.blobs.write(file.content) : null };
}
