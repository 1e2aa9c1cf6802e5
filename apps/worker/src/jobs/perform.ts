import type { JobKind, JobOf, ResultOf } from "@evalfarm/protocol";
import { askModel } from "./ask.ts";
import type { Tools } from "./command.ts";
import { runSuite } from "./evaluate.ts";
import { runGrader } from "./grade.ts";
import { runJudge } from "./judge.ts";
import { prepare } from "./prepare.ts";
import { runProposer } from "./propose.ts";
import { runApp } from "./run.ts";

const HANDLERS: { [Kind in JobKind]: (job: JobOf<Kind>, tools: Tools) => Promise<ResultOf<Kind>> } = {
  prepare,
  run: runApp,
  grade: runGrader,
  ask: askModel,
  judge: runJudge,
  evaluate: runSuite,
  propose: runProposer,
};

/** Resolves with the job's result, even if the user's command failed. Rejects for any other error, which may be retried. */
export function perform<Kind extends JobKind>(
  job: JobOf<Kind> & { kind: Kind },
  tools: Tools,
): Promise<ResultOf<Kind>> {
  return HANDLERS[job.kind as Kind](job, tools);
}
