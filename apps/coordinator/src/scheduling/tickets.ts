import { createHmac, timingSafeEqual } from "node:crypto";
import { type RunSpec, type TicketedJob, editionOfTicket, jobIdOf } from "@evalfarm/protocol";
import { hashOf } from "@evalfarm/workspace";

const ID_CHARS = 24;

function withSortedKeys(_key: string, value: unknown): unknown {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  return isObject ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

/** Tells a run's jobs from those that it made before a resume changed its spec. A budget changes no job. */
export function editionOf(spec: RunSpec): string {
  return hashOf(JSON.stringify({ ...spec, budget_usd: null }, withSortedKeys)).slice(0, 12);
}

/** Signs with the farm's secret, so that any coordinator can check what another issued. */
export class Tickets {
  readonly #secret: string;

  constructor(secret: string) {
    this.#secret = secret;
  }

  /** A name in Redis, which farms may share. */
  nameOf(what: unknown): string {
    return this.#sign(JSON.stringify(what)).slice(0, ID_CHARS);
  }

  /** The job's id in Redis, and its ticket. They are separate parts of one signature, so the id gives nothing away. */
  issue(edition: string, job: Omit<TicketedJob, "ticket">): { id: string; ticket: string } {
    const signature = this.#sign(`${edition} ${jobIdOf(job)}`);
    // BullMQ refuses an id that is a number.
    return { id: `j${signature.slice(0, ID_CHARS)}`, ticket: `${edition}.${signature.slice(ID_CHARS)}` };
  }

  /** The job's id, or null if the ticket is not this job's. */
  verify(job: TicketedJob): string | null {
    const { id, ticket } = this.issue(editionOfTicket(job.ticket), job);
    const [given, real] = [Buffer.from(job.ticket), Buffer.from(ticket)];
    return given.length === real.length && timingSafeEqual(given, real) ? id : null;
  }

  #sign(text: string): string {
    return createHmac("sha256", this.#secret).update(text).digest("hex");
  }
}
