import type { Ledger, OperatorConfig } from "@evalfarm/protocol";
import { UserError, messageOf } from "@evalfarm/util";
import { JobQueue } from "@evalfarm/queue";
import type { Logger } from "pino";
import type { GivenTokens } from "./api/access.ts";
import { buildApi } from "./api/server.ts";
import { FarmLedger } from "./ledger/farm-ledger.ts";
import { Metrics } from "./metrics.ts";
import { RunManager } from "./run-manager.ts";
import { Scheduler } from "./scheduling/scheduler.ts";
import { Janitor } from "./store/janitor.ts";
import { type Store, openStore } from "./store/store.ts";

export interface CoordinatorOptions {
  /** The folder of the store, made if it is not there. */
  store: string;
  redis: string;
  /** A socket path makes a private farm, which lasts for one command and does no background work. */
  listen: { path: string } | { host: string; port: number };
  tokens: GivenTokens;
  operator: OperatorConfig;
  logger: Logger;
}

export interface Coordinator {
  /** A URL, or the socket's path. */
  address: string;
  /** Lets a worker in the same process meter its model calls without HTTP requests. */
  ledger: Ledger;
  close(): Promise<void>;
}

async function serve(store: Store, options: CoordinatorOptions): Promise<Coordinator> {
  const { listen, tokens, operator, logger, store: storeFolder } = options;
  const isShared = "port" in listen;
  if (isShared) store.db.check?.();
  if (
    !tokens.admin &&
    !tokens.worker &&
    (await store.tokens.listTokens()).every((token) => token.revoked_at)
  ) {
    throw new UserError(
      `The farm has no token, so it does not listen. Make one with: evalfarm token create --store ${storeFolder} --name NAME --role admin`,
    );
  }
  const jobQueue = await JobQueue.open(options.redis, logger);
  const metrics = new Metrics();
  const janitor = new Janitor(store);
  const scheduler = new Scheduler({ results: store.results, jobQueue, metrics, logger });
  const services = { store, scheduler, metrics, logger };
  const runs = new RunManager(services, janitor);
  const ledger = await FarmLedger.open({
    calls: store.calls,
    budgetOf: (id) => store.runs.budgetOf(id),
    metrics,
    logger,
  });
  const api = await buildApi({ ...services, storeFolder, runs, ledger, tokens, operator }, isShared);

  /** Closes the API first, so that workers are not told to cancel their jobs: the next coordinator takes those over. */
  async function stop(): Promise<void> {
    await api.close();
    await Promise.all([janitor.close(), runs.close()]);
    ledger.close();
    scheduler.dispatcher.close();
    await jobQueue.close();
  }

  try {
    // Continue runs before listening, or the jobs that workers report would seem to belong to no run.
    if (isShared) await runs.continueRuns();
    const address = await api.listen(listen).catch((error: unknown) => {
      throw new UserError(`The coordinator cannot listen (${messageOf(error)}). Choose another address.`);
    });
    if (isShared) {
      janitor.start(operator.coordinator.retention_days, logger);
      metrics.watchProcess();
    }
    return { address, ledger, close: () => stop().finally(() => store.close()) };
  } catch (error) {
    await stop();
    throw error;
  }
}

export async function startCoordinator(options: CoordinatorOptions): Promise<Coordinator> {
  const store = await openStore(options.store);
  return serve(store, options).catch(async (error: unknown) => {
    await store.close();
    throw error;
  });
}
