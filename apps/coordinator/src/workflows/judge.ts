import { judgeSystemPrompt } from "@evalfarm/graders";
import { judgeRequestSchema, subjectTraits, toTextRef } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import type { WorkflowRun } from "../workflow-run.ts";
import type { StoredAttempt } from "../store/attempts.ts";
import { type PlannedAttempt, attemptCases } from "../subjects/cases.ts";
import { NO_OUTPUT, type Pass, askJob, callsOf, commandJob, errorAttempt } from "../subjects/pass.ts";

/** A judged item is stored as an attempt: its output is the judge's verdict, and it passes if there is one. */
async function judgeItem(run: WorkflowRun, pass: Pass, planned: PlannedAttempt): Promise<StoredAttempt> {
  const { item, repeat } = planned;
  const job = commandJob(run, pass, planned);
  const { instructions, allowed_verdicts: allowed, item: blinded } = judgeRequestSchema.parse(item.input);
  const model = subjectTraits(run.spec).graders[0]?.model;
  const result = await run.execute(
    model
      ? await askJob(
          run,
          job,
          model,
          { type: "judge", system: judgeSystemPrompt(instructions, allowed), allowed },
          { item: JSON.stringify(blinded) },
        )
      : { ...job, kind: "judge", request: await toTextRef(asText(item.input), run.blobs), allowed },
  );
  if (result.kind === "error") return errorAttempt(repeat, result);
  const { verdict, reason } = (result.kind === "judge" ? result.ruling : result.rulings["item"]) ?? {};
  const grade = { status: "passed", checks: { judged: { pass: true, reason } }, message: null } as const;
  return { repeat, ...NO_OUTPUT, ...callsOf(result.log), ...grade, output: verdict ?? "" };
}

/** Has a judge decide each item of a packet. Nothing is scored, since only the packet's key gives the verdicts a meaning. */
export function judge(run: WorkflowRun, baseline: Pass): Promise<void> {
  const pass = { ...baseline, label: "judging" };
  return attemptCases(run, pass, (planned) => judgeItem(run, pass, planned));
}
