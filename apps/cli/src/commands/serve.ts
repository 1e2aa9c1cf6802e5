import { setTimeout as sleep } from "node:timers/promises";
import { startCoordinator } from "@evalfarm/coordinator";
import { readOperatorConfig } from "@evalfarm/formats";
import { UserError } from "@evalfarm/util";
import { openSandbox } from "@evalfarm/sandbox";
import { Worker, startMonitor } from "@evalfarm/worker";
import { withCleanup } from "../cleanup.ts";
import { stderrLogger } from "../farm/log.ts";
import { cacheFolder } from "../farm/scratch.ts";
import { farmToken, tokenIn } from "../farm/shared.ts";
import { type WorkerChoices, workerSettings } from "../farm/worker-settings.ts";
import { catchDrain, catchInterruption, whenAborted } from "../interruption.ts";

export interface CoordinatorFlags {
  store: string;
  redis: string;
  host: string;
  port: number;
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

export function coordinatorCommand({ store, redis, ...flags }: CoordinatorFlags): Promise<void> {
  const interruption = catchInterruption();
  return withCleanup(async (defer) => {
    const logger = stderrLogger();
    const tokens = { admin: tokenIn("EVALFARM_TOKEN"), worker: tokenIn("EVALFARM_WORKER_TOKEN") };
    if (tokens.admin && tokens.admin === tokens.worker) {
      throw new UserError(
        "EVALFARM_TOKEN and EVALFARM_WORKER_TOKEN are the same. Give each role a secret of its own.",
      );
    }
    const operator = await readOperatorConfig(flags.operatorConfig);
    const listen = { host: flags.host, port: flags.port };
    const coordinator = await startCoordinator({ store, redis, listen, tokens, operator, logger });
    defer(() => coordinator.close());
    logger.info({ address: coordinator.address }, "coordinator ready");
    await whenAborted(interruption);
  });
}

export function workerCommand(flags: WorkerFlags): Promise<void> {
  const { redis, metricsHost, metricsPort, drainSeconds } = flags;
  const { drain, stop } = catchDrain();
  return withCleanup(async (defer) => {
    const logger = stderrLogger();
    const farm = { address: flags.farm, token: farmToken() };
    const operator = await readOperatorConfig(flags.operatorConfig);
    const { driver, ...settings } = await workerSettings(operator, flags, true);
    const { sandbox } = await openSandbox(driver, { logger });
    defer(() => sandbox.close());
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
