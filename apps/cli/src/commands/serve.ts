import { readFile } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import { setTimeout as sleep } from "node:timers/promises";
import { type Coordinator, startCoordinator } from "@evalfarm/coordinator";
import { readOperatorConfig } from "@evalfarm/formats";
import { UserError, messageOf } from "@evalfarm/util";
import { openSandbox } from "@evalfarm/sandbox";
import { Worker, startMonitor } from "@evalfarm/worker";
import { withCleanup } from "../cleanup.ts";
import { stderrLogger } from "../farm/log.ts";
import { cacheFolder } from "../farm/scratch.ts";
import { farmToken, tokenIn } from "../farm/shared.ts";
import { type WorkerChoices, driverFor, workerSettings } from "../farm/worker-settings.ts";
import { catchDrain, catchInterruption, whenAborted } from "../interruption.ts";

export interface CoordinatorFlags {
  store: string;
  blobs?: string;
  redis: string;
  host: string;
  port: number;
  tlsCert?: string;
  tlsKey?: string;
  advertise?: string;
  operatorConfig?: string;
}

export interface WorkerFlags extends WorkerChoices {
  farm: string;
  redis: string;
  operatorConfig?: string;
  metricsHost: string;
  metricsPort?: number;
  drainSeconds: number;
}

const REJOIN_PAUSE_MS = 1000;

async function readTls({
  tlsCert,
  tlsKey,
}: CoordinatorFlags): Promise<{ cert: Buffer; key: Buffer } | undefined> {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (!tlsCert || !tlsKey) throw new UserError("Give both --tls-cert and --tls-key.");
  try {
    const tls = { cert: await readFile(tlsCert), key: await readFile(tlsKey) };
    createSecureContext(tls);
    return tls;
  } catch (error) {
    throw new UserError(
      `Cannot serve TLS (${messageOf(error)}). Give a certificate and its unencrypted key, both in PEM.`,
    );
  }
}

function advertisedOrigin({ advertise, tlsCert }: CoordinatorFlags): string | undefined {
  if (advertise === undefined) return undefined;
  const [url, scheme] = [URL.parse(advertise), tlsCert ? "https:" : "http:"];
  if (url?.protocol === scheme && url.pathname === "/") return url.origin;
  throw new UserError(`--advertise takes this coordinator's own address, such as ${scheme}//10.0.0.5:7400.`);
}

export async function coordinatorCommand(flags: CoordinatorFlags): Promise<void> {
  const interruption = catchInterruption();
  const logger = stderrLogger();
  const tokens = { admin: tokenIn("EVALFARM_TOKEN"), worker: tokenIn("EVALFARM_WORKER_TOKEN") };
  if (tokens.admin && tokens.admin === tokens.worker) {
    throw new UserError(
      "EVALFARM_TOKEN and EVALFARM_WORKER_TOKEN are the same. Give each role a secret of its own.",
    );
  }
  const { store, blobs, redis, host, port } = flags;
  const [operator, tls] = [await readOperatorConfig(flags.operatorConfig), await readTls(flags)];
  const options = {
    store,
    blobs,
    redis,
    tls,
    advertise: advertisedOrigin(flags),
    tokens,
    operator,
    logger,
    signal: interruption,
  };

  let coordinator: Coordinator | undefined = await startCoordinator({
    ...options,
    listen: { host, port },
  }).catch((error: unknown) => {
    if (interruption.aborted) return undefined;
    throw error;
  });
  if (!coordinator) return;
  const listen = { host, port: port || Number(new URL(coordinator.address).port) };
  for (;;) {
    if (coordinator) {
      logger.info({ address: coordinator.address }, "coordinator ready");
      await Promise.race([whenAborted(interruption), whenAborted(coordinator.revoked)]);
      await coordinator.close();
    }
    if (interruption.aborted) return;
    logger.warn("has no lease, and joins the farm again");
    coordinator = await startCoordinator({ ...options, listen }).catch((error: unknown) => {
      logger.warn({ reason: messageOf(error) }, "could not join the farm");
      return sleep(REJOIN_PAUSE_MS, undefined);
    });
  }
}

export function workerCommand(flags: WorkerFlags): Promise<void> {
  const { redis, metricsHost, metricsPort, drainSeconds } = flags;
  const { drain, stop } = catchDrain();
  return withCleanup(async (defer) => {
    const logger = stderrLogger();
    const farm = { address: flags.farm, token: farmToken() };
    const operator = await readOperatorConfig(flags.operatorConfig);
    const { sandbox } = await openSandbox(driverFor(flags, operator), { logger });
    defer(() => sandbox.close());
    const settings = await workerSettings(operator, flags, true, sandbox.machine);
    const cache = { folder: await cacheFolder(defer), bytes: operator.worker.cache };
    const worker = await Worker.start({ ...settings, farm, redis, sandbox, cache, isShared: true, logger });
    defer(() => worker.close());
    const monitor = metricsPort === undefined ? null : await startMonitor(worker, metricsHost, metricsPort);
    defer(() => monitor?.close());

    const refused = worker.join().then(() => {
      const details = { driver: sandbox.driver, ...settings.capacity, metrics_port: monitor?.port };
      logger.info(details, "worker ready");
      return whenAborted(worker.refused);
    });
    const drained = whenAborted(drain).then(() => {
      logger.info({ jobs: worker.reserved.slots }, "draining");
      return Promise.race([worker.drain(), sleep(drainSeconds * 1000, null, { ref: false })]);
    });
    await Promise.race([drained, whenAborted(stop), refused]);
    worker.refused.throwIfAborted();
  });
}
