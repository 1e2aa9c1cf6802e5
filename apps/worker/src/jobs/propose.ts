import { BRIEF_PATHS, type JobOf, type ResultOf, editSchema } from "@evalfarm/protocol";
import { LIMITS, pathMatcher } from "@evalfarm/util";
import { SANDBOX_PATHS } from "@evalfarm/sandbox";
import { allowMatcher, editsBetween, isToolCache, readTree } from "@evalfarm/workspace";
import { builtInProposerFor } from "./built-in-proposer.ts";
import { keptFiles, uploadFiles } from "./collected.ts";
import { type Tools, finishedCommand, runCommand } from "./command.ts";

const CONTEXT_FOLDER = "/context";

/** The proposer, in its own copy of the workspace. The coordinator judges what it changed there. */
export async function runProposer(job: JobOf<"propose">, tools: Tools): Promise<ResultOf<"propose">> {
  const { blobs } = tools;
  const allowed = allowMatcher(job.allow);
  const scratch = pathMatcher(job.scratch);
  const context = Object.entries(job.context).map(
    ([name, hash]) => [`${CONTEXT_FOLDER}/${name}`, blobs.snapshot(hash)] as const,
  );
  const result = await runCommand(
    job,
    {
      paths: Object.fromEntries(
        Object.entries(BRIEF_PATHS).map(([name, path]) => [name, `${SANDBOX_PATHS.inputs}/${path}`]),
      ),
      writable: true,
      inputs: await blobs.load(job.brief),
      context: { ...Object.fromEntries(context), ...(await builtInProposerFor(job.command)) },
      collect: {
        workspace: true,
        keep: (folder, path) => folder === "workspace" && allowed(path) && !scratch(path),
        maxBytes: LIMITS.allowedBytes,
      },
    },
    tools,
  );
  const finished = await finishedCommand(job, result, tools);
  if (finished.failure) return { kind: "propose", ...finished, edits: [] };

  const changed = editsBetween(await readTree(job.folder, blobs), result.collected.workspace);
  const edits = changed.filter(({ path }) => !isToolCache(path) && !scratch(path));
  await uploadFiles(keptFiles(edits), blobs);
  // Parsing drops the content, which has gone ahead as blobs.
  return { kind: "propose", ...finished, edits: edits.map((edit) => editSchema.parse(edit)) };
}
