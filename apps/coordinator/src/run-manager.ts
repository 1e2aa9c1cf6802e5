import { isDeepStrictEqual } from "node:util";
import {
  ApiRefusal,
  type Progress,
  type RunSpec,
  type RunState,
  type RunView,
  initialState,
  upstreamNamesOf,
} from "@evalfarm/protocol";
import { UserError, explain } from "@evalfarm/util";
import { resumedSpec } from "./resume-check.ts";
import { IncompleteError, Run, type RunServices } from "./run.ts";
import type { Janitor } from "./store/janitor.ts";
import type { RunOwner, StoredRun } from "./store/runs.ts";
import type { Store } from "./store/store.ts";
import { retainBlobs } from "./submitted-blobs.ts";
import { runWorkflow } from "./workflows/index.ts";
import { requireSources } from "./workflows/reuse-sources.ts";

const LONG_POLL_MS = 250;

/** Also the error for a run of another project, so that nobody can probe for ids. */
export function unknownRun(id: string): ApiRefusal {
  return new ApiRefusal(404, `There is no run ${id} here. Check the farm's address and your token.`);
}

/** Starts, stops, resumes and deletes runs. */
export class RunManager {
  readonly #services: RunServices;
  readonly #store: Store;
  readonly #janitor: Janitor;
  readonly #active = new Map<string, { run: Run; ended: Promise<void> }>();
  /** Runs whose final state could not be stored, as on a full disk. Clients can still see how they ended. */
  readonly #unrecorded = new Map<string, Run>();
  readonly #requests = new Map<string, Promise<unknown>>();
  #closing = false;

  constructor(services: RunServices, janitor: Janitor) {
    this.#services = services;
    this.#store = services.store;
    this.#janitor = janitor;
  }

  submit(id: string, owner: RunOwner, spec: RunSpec): Promise<void> {
    return this.#serialise(id, async () => {
      const known = await this.#store.runs.entryOf(id);
      if (known?.project === owner.project && known.user === owner.user) return;
      if (await this.#store.runs.isTaken(id)) {
        throw new ApiRefusal(409, `The id ${id} is taken. Choose another.`);
      }
      await requireSources(this.#store, owner.project, spec);
      try {
        await retainBlobs(this.#store, id, owner.project, spec);
      } catch (error) {
        await this.#store.blobs.dropUses(id);
        throw error;
      }
      await this.#start({ owner, revision: 0, spec, state: initialState(id) });
    });
  }

  resume(id: string, submitted: RunSpec): Promise<void> {
    return this.#serialise(id, async () => {
      const { owner, spec: earlier } = await this.find(id);
      await requireSources(this.#store, owner.project, submitted, earlier.reuse?.sources);
      await retainBlobs(this.#store, id, owner.project, submitted);
      const spec = await resumedSpec(
        await this.find(id),
        submitted,
        this.#store.blobs.folderOf(owner.project),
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
    return this.#serialise(id, () => this.#stop(id));
  }

  delete(id: string): Promise<void> {
    return this.#serialise(id, async () => {
      if (this.#active.has(id)) throw new ApiRefusal(409, `The run ${id} is still running. Cancel it first.`);
      this.#unrecorded.delete(id);
      await this.#janitor.delete(id);
    });
  }

  /** Restarts the runs that were active when the last coordinator stopped. */
  async continueRuns(): Promise<void> {
    for (const { id } of await this.#store.runs.withStatus("running")) {
      const stored = await this.find(id);
      this.#services.scheduler.dispatcher.startGracePeriod();
      try {
        await this.#start(stored);
      } catch (error) {
        // The coordinator must serve even on a full disk, so that runs can be deleted.
        this.#services.logger.error({ err: error, run: id }, "could not continue a run");
      }
    }
  }

  async find(id: string): Promise<StoredRun> {
    const stored = await this.#store.runs.find(id);
    if (!stored) throw unknownRun(id);
    return stored;
  }

  progressOf(id: string): Progress | null {
    return this.#active.get(id)?.run.progress ?? null;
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
    return {
      revision,
      state,
      progress: this.progressOf(id),
      waiting: this.#services.scheduler.whyBlocked(id),
    };
  }

  /** Leaves active runs marked as running, for the next coordinator to continue. */
  async close(): Promise<void> {
    this.#closing = true;
    await Promise.allSettled(this.#requests.values());
    await Promise.all([...this.#active.keys()].map((id) => this.#stop(id)));
  }

  /** Serialises the requests for one run. */
  #serialise(id: string, request: () => Promise<void>): Promise<void> {
    const done = (this.#requests.get(id) ?? Promise.resolve()).then(request, request);
    this.#requests.set(id, done);
    return done.finally(() => this.#requests.get(id) === done && this.#requests.delete(id));
  }

  async #stop(id: string): Promise<void> {
    const active = this.#active.get(id);
    active?.run.stop();
    await active?.ended;
  }

  /** @param before the state to restore if a resume is refused before anything runs. */
  async #start(stored: StoredRun, before?: StoredRun): Promise<void> {
    const run = new Run(stored, this.#services);
    run.update({ status: "running", error: null, refusal: null, prepared: false });
    await run.saved;
    this.#services.scheduler.addRun(run.id, stored.owner.user);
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
    this.#services.metrics.runsEnded.inc({ status: ending.status });
    const { calls } = this.#store;
    const { budget_usd } = run.spec;
    const spend =
      upstreamNamesOf(run.spec).size > 0 ? { ...(await calls.spendOf(run.id)), budget_usd } : null;
    run.update({ ...ending, spend, averages: await calls.averagesOf(run.id) });
    await run.saved;
    this.#services.logger.info({ run: run.id, ...ending }, "run ended");
  }

  async #workflowEnding(run: Run): Promise<Pick<RunState, "status" | "error">> {
    try {
      await runWorkflow(run);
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
