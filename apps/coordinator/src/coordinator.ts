import { X509Certificate } from "node:crypto";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Ledger, OperatorConfig } from "@evalfarm/protocol";
import { UserError, messageOf } from "@evalfarm/util";
import { connectRedis } from "@evalfarm/queue";
import type { Logger } from "pino";
import type { GivenTokens } from "./api/access.ts";
import type { TlsIdentity } from "./api/create-server.ts";
import { buildApi } from "./api/server.ts";
import { Metrics } from "./metrics.ts";
import { addressForPeers } from "./peers/address.ts";
import { Forwarder } from "./peers/forwarder.ts";
import { Membership } from "./peers/membership.ts";
import { SeniorDuties } from "./peers/senior-duties.ts";
import { RunManager } from "./run-manager.ts";
import { Scheduler } from "./scheduling/scheduler.ts";
import { openBlobs } from "./store/blob-location.ts";
import { Janitor } from "./store/janitor.ts";
import { type Store, isPostgres, openStore } from "./store/store.ts";
import { Threads, startWorkerThread } from "./threads/threads.ts";

/** How long a shutdown waits for a store that is down. */
const STOP_TIMEOUT_MS = 10_000;

export interface CoordinatorOptions {
  /** A `postgres://` URL, or a folder, which is made if it is not there. */
  store: string;
  /** A folder or an `s3://` URL. Default: where the store has them. */
  blobs?: string | undefined;
  redis: string;
  /** A socket path makes a private farm, which lasts for one command and does no background work. */
  listen: { path: string } | { host: string; port: number };
  tls?: TlsIdentity | undefined;
  /** The URL at which other coordinators reach this one. Default: from the address that it listens on. */
  advertise?: string | undefined;
  tokens: GivenTokens;
  operator: OperatorConfig;
  logger: Logger;
  /** Ends a start that is waiting for S3, which then rejects with its reason. */
  signal?: AbortSignal;
}

export interface Coordinator {
  /** A URL, or the socket's path. */
  address: string;
  /** Lets a worker in the same process meter its model calls without HTTP requests. */
  ledger: Ledger;
  /** Aborted once the others have taken over its runs. It can write nothing more, and must be closed. */
  revoked: AbortSignal;
  close(): Promise<void>;
}

async function serve(store: Store, options: CoordinatorOptions): Promise<Coordinator> {
  const { listen, tokens, operator, logger, tls } = options;
  const storeFolder = isPostgres(options.store) ? null : options.store;
  const isShared = "port" in listen;
  if (isShared) store.db.check?.();
  if (
    !tokens.admin &&
    !tokens.worker &&
    (await store.tokens.listTokens()).every((token) => token.revoked_at)
  ) {
    throw new UserError(
      `The farm has no token, so it does not listen. Make one with: evalfarm token create --store ${storeFolder ?? "URL"} --name NAME --role admin`,
    );
  }
  if (isShared) await openBlobs(store, options.blobs, logger, options.signal);
  const secret = await store.settings.secret();
  const redis = await connectRedis(options.redis, logger);
  const membership = await Membership.join(
    store,
    tls ? new X509Certificate(tls.cert).toString() : null,
    logger,
  );
  const forwarder = new Forwarder(logger);
  const metrics = new Metrics();
  const janitor = new Janitor(store);
  const scheduler = new Scheduler({
    results: store.results,
    runs: store.runs,
    membership,
    secret,
    redis,
    metrics,
    logger,
  });
  const threads = new Threads(store, isShared ? startWorkerThread : null);
  const services = { store, scheduler, metrics, logger, threads };
  const runs = new RunManager(services, janitor, membership);
  const duties = new SeniorDuties(
    services,
    () => isShared && janitor.start(operator.coordinator.retention_days, logger),
  );
  const { ledger } = duties;
  const api = await buildApi(
    { ...services, storeFolder, membership, forwarder, runs, ledger, tokens, operator },
    isShared,
    tls,
  );
  // At once, or a workflow whose write was refused would end as failed, and kill the jobs that its new leader waits for.
  membership.revoked.addEventListener("abort", () => void Promise.all([runs.close(), duties.close()]));

  async function takeOver(): Promise<void> {
    if (!membership.senior) await duties.assume();
    if (isShared) await runs.continueRuns();
  }

  async function stop(): Promise<void> {
    await api.close();
    store.blobs.stopWaiting();
    forwarder.keepOnly([]);
    const released = Promise.all([janitor.close(), runs.close(), duties.close()]).finally(() =>
      membership.close(),
    );
    await Promise.race([released, sleep(STOP_TIMEOUT_MS, null, { ref: false })]);
    await scheduler.close();
  }

  try {
    membership.keepRenewing({
      activity: () => runs.activity,
      onRenewed(peers) {
        forwarder.keepOnly(peers);
        if (api.server.listening) {
          takeOver().catch((err: unknown) => logger.warn({ err }, "could not take over"));
        }
      },
    });
    await scheduler.start();
    await takeOver();
    const address = await api.listen(listen).catch((error: unknown) => {
      throw new UserError(`The coordinator cannot listen (${messageOf(error)}). Choose another address.`);
    });
    if (isShared) {
      await membership.announce(
        options.advertise ?? addressForPeers(api.server.address() as AddressInfo, Boolean(tls)),
      );
      metrics.watchProcess();
    }
    return { address, ledger, revoked: membership.revoked, close: () => stop().finally(() => store.close()) };
  } catch (error) {
    await stop();
    throw error;
  }
}

export async function startCoordinator(options: CoordinatorOptions): Promise<Coordinator> {
  const store = await openStore(options.store, "owner", options);
  return serve(store, options).catch(async (error: unknown) => {
    await store.close();
    throw error;
  });
}
