import { judgeSystem } from "@evalfarm/graders";
import { type CommandJob, type CommandSpec, judgeRequestSchema, toTextRef } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import type { Run } from "../run.ts";
import type { StoredAttempt } from "../store/attempts.ts";
import type { Planned } from "./case-runner.ts";
import { NOTHING_RAN, askJob, callsOf } from "./pass.ts";

/** One item of a packet. As an attempt, its output is the verdict, and it has passed if it got one. */
export async function judgeItem(
  run: Run,
  form: CommandSpec,
  job: CommandJob,
  { item, repeat }: Planned,
): Promise<StoredAttempt> {
  const request = judgeRequestSchema.parse(item.input);
  const allowed = request.allowed_verdicts;
  const result = form.model
    ? await run.execute(
        await askJob(run, job, judgeSystem(request), { item: JSON.stringify(request.item) }, allowed),
      )
    : await run.execute({
        ...job,
        kind: "judge",
        request: await toTextRef(asText(item.input), run.blobs),
        allowed,
      });
  const common = { repeat, ...NOTHING_RAN, ...callsOf(result.log) };
  if (result.kind === "error") return { ...common, status: "error", checks: {}, message: result.message };
  const { verdict, reason } = (result.kind === "judge" ? result.ruling : result.rulings["item"]) ?? {};
  return {
    ...common,
    status: "passed",
    checks: { judged: { pass: true, reason } },
    message: null,
    output: verdict ?? "",
  };
}
