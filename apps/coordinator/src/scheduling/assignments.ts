import { FairShare } from "./fair-share.ts";
import { type Assignment, slotsOf } from "./fleet.ts";

/** Tracks which worker has which job. A cancelled job keeps its resources until its worker has dropped it. */
export class Assignments {
  readonly shares = new FairShare();
  readonly #byExecution = new Map<string, Assignment>();
  /** Excludes cancelled assignments. */
  readonly #byJob = new Map<string, Assignment>();

  get size(): number {
    return this.#byExecution.size;
  }

  ofExecution(execution: string): Assignment | undefined {
    return this.#byExecution.get(execution);
  }

  ofJob(jobId: string): Assignment | undefined {
    return this.#byJob.get(jobId);
  }

  ofRun(run: string): Assignment[] {
    return [...this.#byExecution.values()].filter((assignment) => assignment.run === run);
  }

  add(fields: Omit<Assignment, "sentAt" | "isCancelled">): Assignment {
    const assignment = { sentAt: performance.now(), isCancelled: false, ...fields };
    this.#byExecution.set(assignment.execution, assignment);
    if (!this.#byJob.has(assignment.jobId)) this.#byJob.set(assignment.jobId, assignment);
    assignment.worker.assignments.set(assignment.execution, assignment);
    assignment.worker.reserved.add(assignment.reserve);
    this.shares.acquire(assignment, slotsOf(assignment.reserve));
    return assignment;
  }

  cancel(assignment: Assignment): void {
    if (this.ofJob(assignment.jobId) === assignment) this.#byJob.delete(assignment.jobId);
    assignment.isCancelled = true;
    assignment.worker.reviseOrders();
  }

  remove(assignment: Assignment): void {
    if (this.ofJob(assignment.jobId) === assignment) this.#byJob.delete(assignment.jobId);
    this.#byExecution.delete(assignment.execution);
    assignment.worker.assignments.delete(assignment.execution);
    assignment.worker.reserved.remove(assignment.reserve);
    this.shares.release(assignment, slotsOf(assignment.reserve));
  }
}
