import type { FarmClient } from "@evalfarm/client";
import { type RunState, VERDICTS_SCHEMA_VERSION, type VerdictFile } from "@evalfarm/protocol";
import { asJsonFile, pluralize } from "@evalfarm/util";
import type { JudgingIds } from "../submission/judge-submission.ts";
import type { Output } from "../terminal/output.ts";
import { printEnding } from "../terminal/results.ts";
import { writeAtomically } from "./write-atomically.ts";

interface VerdictTarget {
  path: string;
  judging: JudgingIds;
  /** The verdicts so far, on a resume. */
  earlier?: VerdictFile;
}

/** Writes a judge-run's verdicts to their file, atomically. */
export async function saveVerdicts(
  { path, judging, earlier }: VerdictTarget,
  state: RunState,
  client: FarmClient,
  output: Output,
): Promise<VerdictFile> {
  const verdicts = { ...earlier?.verdicts };
  for await (const { case_id, status, output: verdict, checks, message } of client.attempts(state.id)) {
    verdicts[case_id] =
      status === "error"
        ? { verdict: null, reason: message ?? "" }
        : { verdict, reason: checks["judged"]?.reason ?? "" };
  }
  const file: VerdictFile = {
    schema_version: VERDICTS_SCHEMA_VERSION,
    packet: judging.packet,
    judge: { name: judging.judge, kind: "model" },
    run: earlier?.run ?? state.id,
    verdicts,
  };
  await writeAtomically(path, [asJsonFile(file)]);

  const unassessed = Object.values(verdicts).filter(({ verdict }) => verdict === null);
  printEnding(state, output);
  output.result(
    `${pluralize(Object.keys(verdicts).length - unassessed.length, "verdict")} in ${path}, with ${unassessed.length} unassessed.`,
  );
  if (unassessed[0]) output.note(`The first: ${unassessed[0].reason}`);
  output.document(file);
  return file;
}
