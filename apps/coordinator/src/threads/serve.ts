import type { RunSpec } from "@evalfarm/protocol";
import type { Store } from "../store/store.ts";
import { runWorkflow } from "../workflows/index.ts";
import { type Port, connect } from "./channel.ts";
import { type RunHost, type RunStart, SharedRun } from "./shared-run.ts";
import { type DatabaseHost, sharedStore } from "./shared-store.ts";
import { type QueryArguments, type QueryName, runQuery } from "./queries.ts";

/** What a thread does for the main one. Each gets one workflow or one task. */
export interface ThreadFunctions {
  runWorkflow(start: RunStart): Promise<void>;
  /** Tells of a change that did not come from the workflow: a new budget, or a stop. */
  onChange(spec: RunSpec, isStopped: boolean): void;
  runQuery(name: QueryName, args: unknown[]): Promise<unknown>;
}

export function serveThread(port: Port): void {
  const ready = Promise.resolve().then(() => sharedStore(host));
  async function withStore<Result>(work: (store: Store) => Promise<Result>): Promise<Result> {
    const store = await ready;
    return work(store).finally(() => store.close());
  }
  let run: SharedRun | undefined;
  const functions: ThreadFunctions = {
    runWorkflow: (start) => withStore((store) => runWorkflow((run = new SharedRun(start, store, host)))),
    onChange: (spec, isStopped) =>
      void ready.then(
        () => run?.onChange(spec, isStopped),
        () => undefined,
      ),
    runQuery: (name, args) =>
      withStore<unknown>((store) => runQuery(store, name, args as QueryArguments<QueryName>)),
  };
  const host = connect<DatabaseHost & RunHost>(port, functions);
}
