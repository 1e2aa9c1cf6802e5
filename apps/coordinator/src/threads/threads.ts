import { setFlagsFromString } from "node:v8";
import { Worker } from "node:worker_threads";
import { subjectTraits } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import type { BirpcReturn } from "birpc";
import pLimit from "p-limit";
import type { Run } from "../run.ts";
import type { Store } from "../store/store.ts";
import { runWorkflow } from "../workflows/index.ts";
import { type Port, connect } from "./channel.ts";
import type { ThreadFunctions } from "./serve.ts";
import { hostRun } from "./shared-run.ts";
import { hostDatabase } from "./shared-store.ts";
import { type QueryArguments, type QueryName, type QueryResult, runQuery } from "./queries.ts";

/** Below these, the work takes less time than a thread takes to start. */
const LARGE = { caseBytes: MIB, cases: 5000 };
/** Each thread takes memory, so further climbs and suites run on the main one unless they are large. */
const MAX_OPTIONAL_THREADS = 8;
const CONCURRENT_QUERIES = 2;
const CHANGE_POLL_MS = 1000;

export type StartThread = () => Port & {
  on(event: "error", listener: (error: Error) => void): unknown;
  terminate(): Promise<unknown>;
};

/** Its bundle is installed beside the command's. */
export const startWorkerThread: StartThread = () => {
  // V8 would let each heap grow to four times what is live in it.
  setFlagsFromString("--heap-growing-percent=30");
  return new Worker(new URL("thread.js", import.meta.url), {
    resourceLimits: { maxYoungGenerationSizeMb: 24 },
  });
};

async function hasLargeCases({ spec, blobs }: Run): Promise<boolean> {
  const { cases } = subjectTraits(spec);
  let bytes = 0;
  for await (const chunk of cases ? blobs.open(cases) : []) {
    if ((bytes += (chunk as Buffer).length) >= LARGE.caseBytes) return true;
  }
  return false;
}

async function forwardChanges(
  run: Run,
  thread: BirpcReturn<ThreadFunctions, object>,
  ended: AbortSignal,
): Promise<void> {
  const tell = (): void => void thread.onChange.asEvent(run.spec, run.signal.aborted);
  // At once, so that the thread knows of a stop before its jobs are rejected.
  run.signal.addEventListener("abort", tell, { signal: ended });
  if (run.signal.aborted) tell();
  for (let { spec } = run; !ended.aborted; await run.nextChange(CHANGE_POLL_MS)) {
    if (spec !== run.spec) tell();
    spec = run.spec;
  }
}

/**
 * Keeps scoring, leak searches and other work that grows with the cases off the event loop, which serves every user. Each
 * piece of work gets a new thread, whose memory is freed when it ends.
 */
export class Threads {
  readonly #store: Store;
  readonly #start: StartThread | null;
  readonly #inTurn = pLimit(CONCURRENT_QUERIES);
  #workflows = 0;

  /** @param start null for a private farm, where no other user waits. */
  constructor(store: Store, start: StartThread | null) {
    this.#store = store;
    this.#start = start;
  }

  async runWorkflow(run: Run): Promise<void> {
    const start = this.#start;
    if (!start) return runWorkflow(run);
    // A suite's size is known only once it has run, and a climb also searches and compares workspaces.
    const mayBeLarge = run.spec.climb !== null || subjectTraits(run.spec).cases === null;
    const isChosen = (mayBeLarge && this.#workflows < MAX_OPTIONAL_THREADS) || (await hasLargeCases(run));
    return isChosen ? this.runWorkflowOn(start, run) : runWorkflow(run);
  }

  async runWorkflowOn(start: StartThread, run: Run): Promise<void> {
    const ended = new AbortController();
    this.#workflows += 1;
    try {
      await this.#onThread(start, hostRun(run, ended.signal), (thread) => {
        const done = thread.runWorkflow({ owner: run.owner, spec: run.spec, state: run.state });
        void forwardChanges(run, thread, ended.signal);
        return done;
      });
    } finally {
      this.#workflows -= 1;
      ended.abort();
    }
  }

  /** @param runs the ids of those that the query reads. It gets a thread if all of them are large. */
  async runQuery<Name extends QueryName>(
    runs: readonly string[],
    name: Name,
    ...args: QueryArguments<Name>
  ): Promise<Awaited<QueryResult<Name>>> {
    const [store, start] = [this.#store, this.#start];
    const isLarge =
      start && (await Promise.all(runs.map((run) => store.cases.at(run, LARGE.cases)))).every(Boolean);
    if (!isLarge) return await runQuery(store, name, args);
    const result = await this.#inTurn(() =>
      this.#onThread(start, {}, (thread) => thread.runQuery(name, args)),
    );
    return result as Awaited<QueryResult<Name>>;
  }

  async #onThread<Result>(
    start: StartThread,
    functions: object,
    work: (thread: BirpcReturn<ThreadFunctions, object>) => Promise<Result>,
  ): Promise<Result> {
    const worker = start();
    const crashed = new Promise<never>((_, reject) => worker.on("error", reject));
    const thread = connect<ThreadFunctions>(worker, { ...hostDatabase(this.#store.db), ...functions });
    return Promise.race([work(thread), crashed]).finally(() => worker.terminate());
  }
}
