import { ApiRefusal, type Reservation, TICKET_HEADER, ticketedJobSchema } from "@evalfarm/protocol";
import { parseJson } from "@evalfarm/util";
import type { FastifyRequest } from "fastify";
import type { Scheduler } from "../scheduling/scheduler.ts";

const FORGED = "A worker needs the ticket of a job for this, and has shown none that fits.";
const EXPIRED = "The job's ticket has expired: it has a result, or its run has stopped.";

/** Lets a worker's token at a run's blobs only with the ticket of one of that run's unfinished jobs. */
export async function requireTicket(
  { caller, run, headers }: FastifyRequest,
  scheduler: Scheduler,
): Promise<void> {
  if (caller.role !== "worker") return;
  const shown = Buffer.from(String(headers[TICKET_HEADER] ?? ""), "base64url").toString();
  const job = ticketedJobSchema.safeParse(parseJson(shown)).data;
  const verdict = job?.key.run === run.id ? await scheduler.checkTicket(job) : "forged";
  if (verdict !== "valid") throw new ApiRefusal(403, verdict === "forged" ? FORGED : EXPIRED);
}

/** Why the call may not be reserved, or null if its ticket is that of its unfinished job. */
export async function callRefusal(
  { kind, key, ticket = "" }: Reservation,
  scheduler: Scheduler,
): Promise<string | null> {
  const jobKind = kind === "simulator" ? "run" : kind === "verifier" ? "task" : kind;
  const verdict = await scheduler.checkTicket({ kind: jobKind, key, ticket });
  return verdict === "valid" ? null : verdict === "forged" ? FORGED : EXPIRED;
}
