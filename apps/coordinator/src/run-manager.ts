import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { ApiRefusal, type RunSpec, type RunState, type RunView, initialState } from "@evalfarm/protocol";
import { UserError, explain } from "@evalfarm/util";
import { changingLeader } from "./peers/forwarder.ts";
import type { Activity, Membership } from "./peers/membership.ts";
import { resumedSpec } from "./resume-check.ts";
import { IncompleteError, Run, type RunServices } from "./run.ts";
import type { Janitor } from "./store/janitor.ts";
import type { RunOwner, StoredRun } from "./store/runs.ts";
import type { Store } from "./store/store.ts";
import { retainBlobs } from "./submitted-blobs.ts";
import type { Threads } from "./threads/threads.ts";
import { requireSources } from "./workflows/reuse-sources.ts";

const LONG_POLL_MS = 250;

export interface ManagerServices extends RunServices {
  threads: Threads;
}

/** Also the error for a run of another project, so that nobody can probe for ids. */
export function unknownRun(id: string): ApiRefusal {
  return new ApiRefusal(404, `There is no run ${id} here. Check the farm's address and your token.`);
}

/** Starts, stops, resumes and deletes the runs that this coordinator leads. */
export class RunManager {
  readonly #services: ManagerServices;
  readonly #store: Store;
  readonly #janitor: Janitor;
  readonly #membership: Membership;
  readonly #active = new Map<string, { run: Run; ended: Promise<void> }>();
  /** Runs whose final state could not be stored, as on a full disk. Clients can still see how they ended. */
  readonly #unrecorded = new Map<string, Run>();
  readonly #requests = new Map<string, Promise<unknown>>();
  #closing = false;

  constructor(services: ManagerServices, janitor: Janitor, membership: Membership) {
    this.#services = services;
    this.#store = services.store;
    this.#janitor = janitor;
    this.#membership = membership;
  }

  submit(id: string, owner: RunOwner, spec: RunSpec): Promise<void> {
    return this.#serialise(id, async () => {
      const known = await this.#store.runs.entryOf(id);
      if (known?.project === owner.project && known.user === owner.user) return;
      if (await this.#store.runs.isTaken(id)) {
        throw new ApiRefusal(409, `The id ${id} is taken. Choose another.`);
      }
      this.#store.runs.requireStorable(spec);
      await requireSources(this.#store, owner.project, spec);
      await retainBlobs(this.#store, id, owner.project, spec);
      await this.#start({ owner, revision: 0, spec, state: initialState(id) });
    });
  }

  resume(id: string, submitted: RunSpec): Promise<void> {
    return this.#serialise(id, async () => {
      await this.#requireLead(id);
      const { owner, spec: earlier } = await this.find(id);
      await requireSources(this.#store, owner.project, submitted, earlier.reuse?.sources);
      await retainBlobs(this.#store, id, owner.project, submitted);
      const spec = await resumedSpec(
        await this.find(id),
        submitted,
        this.#store.blobs.ofProject(owner.project),
      );
      const active = this.#active.get(id)?.run;
      const isSame = isDeepStrictEqual({ ...earlier, budget_usd: spec.budget_usd }, spec);
      // If only the budget changed, an active run continues without losing its sandboxes.
      if (active && !active.signal.aborted && !active.isHalted && isSame) {
        active.spec = spec;
        active.update({});
        await active.saved;
        return;
      }
      await this.#stop(id);
      await this.#store.results.clearForResume(id);
      const stored = await this.find(id);
      const revision = this.#unrecorded.get(id)?.revision ?? stored.revision;
      const before = stored.state.status === "running" ? undefined : stored;
      await this.#start({ ...stored, revision, spec, state: { ...stored.state, notices: [] } }, before);
    });
  }

  cancel(id: string): Promise<void> {
    return this.#serialise(id, async () => {
      await this.#requireLead(id);
      await this.#continue(id);
      await this.#stop(id);
    });
  }

  delete(id: string): Promise<void> {
    return this.#serialise(id, async () => {
      await this.#requireLead(id);
      await this.#continue(id);
      if (this.#active.has(id)) throw new ApiRefusal(409, `The run ${id} is still running. Cancel it first.`);
      this.#unrecorded.delete(id);
      await this.#janitor.delete(id);
    });
  }

  /** Takes over the running runs that have no leader, since theirs has stopped or lost its lease. */
  async continueRuns(): Promise<void> {
    const { token } = this.#membership;
    for (const { id } of await this.#store.leases.runsFor(token)) {
      if (this.#active.has(id) || this.#requests.has(id)) continue;
      await this.#serialise(id, async () => {
        if (await this.#store.leases.claim(id, token)) await this.#continue(id);
      });
    }
  }

  isActive(id: string): boolean {
    return this.#active.has(id);
  }

  async find(id: string): Promise<StoredRun> {
    const stored = await this.#store.runs.find(id);
    if (!stored) throw unknownRun(id);
    return stored;
  }

  /** By id, for the active runs. */
  get activity(): Record<string, Activity> {
    return Object.fromEntries([...this.#active.keys()].map((id) => [id, this.activityOf(id)]));
  }

  activityOf(id: string): Activity {
    const run = this.#active.get(id)?.run;
    if (run) return { progress: run.progress, waiting: this.#services.scheduler.whyBlocked(id) };
    return this.#membership.activityOf(id) ?? { progress: null, waiting: null };
  }

  /** Long-polls briefly if the caller has already seen the current revision. */
  async view(id: string, seen?: number): Promise<RunView> {
    const watched = this.#active.get(id)?.run;
    if (watched && watched.revision === seen) await watched.nextChange(LONG_POLL_MS);
    // Halfway through a resume, the run would seem to have been interrupted.
    await this.#requests.get(id)?.catch(() => undefined);
    const run = this.#active.get(id)?.run;
    const { revision, state } = run ?? this.#unrecorded.get(id) ?? (await this.find(id));
    // The caller may go on to read the run from the store.
    await run?.saved.catch(() => undefined);
    if (this.#closing) throw changingLeader();
    // A run that has no leader just now cannot change, so its watchers would poll without a pause.
    if (!watched && state.status === "running" && revision === seen) await sleep(LONG_POLL_MS);
    return { revision, state, ...(run ? this.activityOf(id) : { progress: null, waiting: null }) };
  }

  /** Leaves active runs marked as running, for the next coordinator to continue. */
  async close(): Promise<void> {
    this.#closing = true;
    for (const { run } of this.#active.values()) run.handOver();
    await Promise.allSettled(this.#requests.values());
    await Promise.all([...this.#active.keys()].map((id) => this.#stop(id)));
  }

  /** Serialises the requests for one run. */
  #serialise(id: string, request: () => Promise<void>): Promise<void> {
    const done = (this.#requests.get(id) ?? Promise.resolve()).then(request, request);
    this.#requests.set(id, done);
    return done.finally(() => this.#requests.get(id) === done && this.#requests.delete(id));
  }

  async #requireLead(id: string): Promise<void> {
    if (!(await this.#store.leases.claim(id, this.#membership.token))) throw changingLeader();
  }

  /** Starts the run if the store says that it is running, and it is not. */
  async #continue(id: string): Promise<void> {
    if (this.#closing || this.#active.has(id) || this.#unrecorded.has(id)) return;
    const stored = await this.#store.runs.find(id);
    if (stored?.state.status !== "running") return;
    this.#services.scheduler.startGracePeriod();
    await this.#start(stored).catch((error: unknown) => {
      // The coordinator must serve even on a full disk, so that runs can be deleted.
      this.#services.logger.error({ err: error, run: id }, "could not continue a run");
    });
  }

  async #stop(id: string): Promise<void> {
    const active = this.#active.get(id);
    active?.run.stop();
    await active?.ended;
  }

  /** @param before the state to restore if a resume is refused before anything runs. */
  async #start(stored: StoredRun, before?: StoredRun): Promise<void> {
    const run = new Run({ ...stored, leader: this.#membership.token }, this.#services);
    run.update({ status: "running", error: null, refusal: null, prepared: false });
    // Another coordinator may have got the same submission, from a client that retried it.
    if (!(await run.saved) || this.#closing) throw changingLeader();
    this.#services.scheduler.addRun(run.id, stored.owner.user, stored.spec);
    const ended = this.#drive(run, before)
      .catch((error: unknown) => {
        this.#services.logger.error({ err: error, run: run.id }, "could not record the end of a run");
        this.#unrecorded.set(run.id, run);
      })
      .finally(() => this.#active.delete(run.id));
    this.#unrecorded.delete(run.id);
    this.#active.set(run.id, { run, ended });
  }

  async #drive(run: Run, before: StoredRun | undefined): Promise<void> {
    this.#services.logger.info({ run: run.id }, "run started");
    const ending = await this.#workflowEnding(run);
    run.stop();
    if (this.#closing && ending.status === "interrupted") return;
    if (before?.state.prepared && !run.state.prepared) {
      run.spec = before.spec;
      run.update({ ...before.state, refusal: ending.error });
      await run.saved;
      return;
    }
    // Wait for the run's sandboxes to be killed, so that their unfinished model calls count in its spend.
    await this.#services.scheduler.waitUntilKilled(run.id);
    // Without its spend, a run is not complete. A resume adds it up again.
    const totals = await this.#services.threads
      .runQuery([run.id], "totals", run.id, run.spec)
      .catch((error: unknown) => ({ status: "incomplete" as const, error: explain(error) }));
    // Closing ends the threads, and the next leader then ends the run.
    if (this.#closing && "error" in totals) return;
    run.update({ ...ending, ...totals });
    this.#services.metrics.runsEnded.inc({ status: run.state.status });
    await run.saved;
    this.#services.logger.info({ run: run.id, ...ending }, "run ended");
  }

  async #workflowEnding(run: Run): Promise<Pick<RunState, "status" | "error">> {
    try {
      await this.#services.threads.runWorkflow(run);
      return { status: "complete", error: null };
    } catch (error) {
      if (run.signal.aborted) return { status: "interrupted", error: null };
      if (error instanceof UserError) return { status: "failed", error: error.message };
      if (!(error instanceof IncompleteError)) {
        this.#services.logger.error({ err: error, run: run.id }, "workflow failed unexpectedly");
      }
      return { status: "incomplete", error: explain(error) };
    }
  }
}
