import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import {
  BASELINE,
  type Job,
  type JobResult,
  MAIN,
  casePosition,
  graderIndex,
  runKindOf,
  subjectTraits,
} from "@evalfarm/protocol";
import { Batcher } from "@evalfarm/util";
import type { RunBlobs } from "../store/blobs.ts";
import type { ReusedResult } from "../store/results.ts";
import type { StoredRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { blobsOfResult, costOf, fitsLimits, isAssessed } from "./earlier-results.ts";
import { type WorkKey, workKeyOf } from "./work-key.ts";

type ReusingRun = Omit<StoredRun, "revision"> & { id: string; store: Store; blobs: RunBlobs };

/** Names the work of a run's jobs, and answers them with earlier runs' results for the same work. */
export class Reuser {
  readonly #run: ReusingRun;
  readonly #commits = new Batcher(async (results: ReusedResult[]) => {
    // A run that reuses everything waits for nothing else, and would hold up other runs' requests.
    await yieldToEventLoop();
    return this.#run.store.results.adopt(results);
  });

  constructor(run: ReusingRun) {
    this.#run = run;
  }

  /** Null for a job that neither takes an earlier result nor leaves one for later. */
  async workOf(job: Job, caseId?: string): Promise<WorkKey | null> {
    const { spec, state } = this.#run;
    const { name } = runKindOf(spec);
    // A climb's later measurements, its final test above all, must be fresh.
    const isBaseline = job.key.measurement === MAIN && job.key.version === BASELINE;
    const takesPart = name === "sweep" || (name === "hillclimb-run" && spec.reuse && isBaseline);
    if (!takesPart || job.kind === "prepare") return null;
    const owner = await this.#ownerOf(job, caseId);
    return owner === undefined ? null : workKeyOf(job, owner, state.setup ?? {});
  }

  /** Stores the earlier result for this work as the job's own, if there is one and the job has none. */
  async adopt(job: Job, { hash: work }: WorkKey): Promise<void> {
    const { id, owner, store, blobs } = this.#run;
    const earlier = await store.reusable.find(id, work);
    if (!earlier || (await store.results.find(job.kind, job.key))) return;
    const result = JSON.parse(earlier.body) as JobResult;
    if (result.kind !== job.kind || !isAssessed(result) || !fitsLimits(job, result)) return;
    // Its blobs are gone if its run has been deleted meanwhile.
    const hashes = await blobsOfResult(earlier.body, blobs).catch(() => null);
    if (!hashes || !(await store.blobs.index.retain(id, owner.project, hashes))) return;
    const reused = { ...result, reused_from: earlier.origin };
    await this.#commits.add({
      kind: job.kind,
      key: job.key,
      work,
      result: reused,
      saved_usd: costOf(result),
    });
  }

  /** Cases with the same input, and graders with the same settings, still do not share a result. */
  async #ownerOf({ kind, key }: Job, caseId?: string): Promise<unknown> {
    const { store, spec } = this.#run;
    if (kind === "evaluate") return key.item;
    const item = casePosition(key);
    // A prompt's job has no seed, but a user who changes it still asks for new samples.
    if (kind === "run" || kind === "task") return caseId === undefined ? undefined : [caseId, spec.seed];
    // A verdict goes with the attempt that it was given on, and not with any equal output.
    const attempt = await store.results.workOf("run", { ...key, item, measurement: MAIN });
    return attempt ? [attempt, subjectTraits(spec).graders[graderIndex(key)]?.name] : undefined;
  }
}
