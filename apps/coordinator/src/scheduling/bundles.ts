// A BullMQ job costs as much as all the rest of our work on a short job, so several short ones share one.
import { randomUUID } from "node:crypto";
import { type Job, upstreamsOfJob, usesGateway } from "@evalfarm/protocol";
import type { NewJob } from "@evalfarm/queue";

const MAX_BUNDLE = { jobs: 32, ms: 200 };
/** Decay factor of the moving average of durations, per result. */
const DECAY = 0.9;

export interface Bundle<Member> {
  id: string;
  members: Member[];
}

interface BundleMember {
  id: string;
  ticket: string;
  job: Job;
  bundle: Bundle<BundleMember> | null;
}

/** Tells how many of a queue's jobs fit in a bundle, by how long the last ones took. */
export class BundleSizer {
  #averageMs = MAX_BUNDLE.ms;

  get size(): number {
    return Math.max(1, Math.min(MAX_BUNDLE.jobs, Math.floor(MAX_BUNDLE.ms / this.#averageMs)));
  }

  record(durationMs: number): void {
    this.#averageMs = DECAY * this.#averageMs + (1 - DECAY) * durationMs;
  }
}

/** Grading goes first, or each grade would wait behind a full window of new attempts. */
export function isUrgent({ kind }: Job): boolean {
  return kind === "grade" || kind === "ask";
}

/** A lost bundle runs again whole, so none of its jobs may reach anything outside its sandbox. */
export function mayShareBundle(job: Job): boolean {
  return !usesGateway(job.sandbox) && upstreamsOfJob(job).length === 0;
}

export function bundlePrefixOf(run: string): string {
  return `b${run}-`;
}

/** The ids under which Redis may have the job. */
export function idsOf({ id, bundle }: BundleMember): string[] {
  return bundle ? [bundle.id, id] : [id];
}

/** Also sets each member's `bundle`. */
export function newJobOf(members: BundleMember[]): NewJob {
  const [{ id, job }] = members as [BundleMember];
  const bundle = members.length > 1 ? { id: bundlePrefixOf(job.key.run) + randomUUID(), members } : null;
  for (const member of members) member.bundle = bundle;
  const envelopes = members.map((member) => ({ id: member.id, ticket: member.ticket, job: member.job }));
  return { id: bundle?.id ?? id, envelopes, isUrgent: isUrgent(job) };
}
