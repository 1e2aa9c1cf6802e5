import { type JobResult, type ResultOf, type Ticket, jobSchema } from "@evalfarm/protocol";
import { UserError, messageOf } from "@evalfarm/util";
import { OTHER_VERSION } from "./fitness.ts";
import type { Tools } from "./jobs/command.ts";
import { GraderFailure } from "./jobs/grader-failure.ts";
import { CallFault } from "./jobs/metering.ts";
import { perform } from "./jobs/perform.ts";

export function errorResult(message: string, fault?: CallFault): ResultOf<"error"> {
  return { kind: "error", message, halts: fault?.outcome === "halt", log: fault?.log ?? null };
}

/**
 * One try at a job: its result, or why it goes back to the coordinator.
 * @param isOwnFault whether this worker is to blame for an error, so that it must not cost the job a try.
 */
export async function tryJob(
  { job: sent, isLast }: Ticket,
  tools: Tools,
  isOwnFault: (error: unknown) => Promise<boolean>,
): Promise<JobResult | { kind: "fault"; message: string } | { kind: "returned"; message: string }> {
  const job = jobSchema.safeParse(sent).data;
  if (!job) return errorResult(OTHER_VERSION);
  try {
    return await perform(job, tools);
  } catch (error) {
    const message = messageOf(error);
    if (tools.signal.aborted || (await isOwnFault(error))) return { kind: "returned", message };
    const fault = error instanceof CallFault ? error : undefined;
    const isFinal = fault ? fault.outcome !== "retry" : job.kind === "prepare" && error instanceof UserError;
    if (!isLast && !isFinal) return { kind: "fault", message };
    return {
      ...errorResult(message, fault),
      ...(error instanceof GraderFailure && { grader_stderr: error.stderr }),
    };
  }
}
