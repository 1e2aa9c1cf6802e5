import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { startCoordinator } from "@evalfarm/coordinator";
import { type OperatorConfig, usesAppSandbox } from "@evalfarm/protocol";
import type { RunFolder } from "@evalfarm/run-folder";
import { openSandbox } from "@evalfarm/sandbox";
import { Worker } from "@evalfarm/worker";
import type { Defer } from "../cleanup.ts";
import type { Output } from "../terminal/output.ts";
import { hostImageUse, type LocalRun, recordDriver } from "./local-driver.ts";
import { DeferredLog } from "./log.ts";
import { startRedis, watchRedis } from "./redis.ts";
import { scratchFolder } from "./scratch.ts";
import { type WorkerChoices, driverFor, workerSettings } from "./worker-settings.ts";

interface LocalFarm {
  address: string;
  token: string;
  /** Aborted with a `UserError` if the farm's Redis dies. */
  failed: AbortSignal;
}

export interface LocalFarmOptions {
  folder: Pick<RunFolder, "make" | "stateFolder">;
  operator: OperatorConfig;
  choices: WorkerChoices;
  run: LocalRun;
  output: Output;
}

/**
 * Starts Redis, a coordinator and a worker for one command. They talk as on a shared farm, except that the worker calls
 * the ledger directly.
 */
export async function startLocalFarm(
  { folder, operator, choices, run, output }: LocalFarmOptions,
  defer: Defer,
): Promise<LocalFarm> {
  const driver = driverFor(choices, operator);
  const needsSandbox = usesAppSandbox(run.spec) || run.spec.climb !== null;
  const log = new DeferredLog();
  const { logger } = log;
  const { sandbox, passedOver } = needsSandbox
    ? await openSandbox(driver, {
        logger,
        hostImageUse: await hostImageUse(run, operator, folder.stateFolder),
      })
    : { sandbox: null, passedOver: null };
  defer(() => sandbox?.close());
  const settings = await workerSettings(operator, choices, false, sandbox?.machine);
  const scratch = await scratchFolder(defer);
  const redis = await startRedis(scratch, logger);
  defer(() => redis.stop());
  const failed = watchRedis(redis.address, defer);

  await folder.make();
  if (sandbox) await recordDriver(folder.stateFolder, sandbox.driver);
  const farm = { address: join(scratch, "api.sock"), token: randomBytes(32).toString("hex") };
  const store = join(folder.stateFolder, "store");
  const coordinator = await startCoordinator({
    store,
    redis: redis.address,
    listen: { path: farm.address },
    tokens: { admin: farm.token },
    operator,
    logger,
  });
  defer(() => coordinator.close());
  log.writeTo(join(folder.stateFolder, "log.jsonl"));

  const cache = { folder: join(scratch, "blobs"), bytes: operator.worker.cache };
  const worker = await Worker.start({
    ...settings,
    farm,
    ledger: coordinator.ledger,
    redis: redis.address,
    sandbox,
    cache,
    isShared: false,
    logger,
  });
  defer(() => worker.close());
  await worker.join();
  if (!sandbox) {
    // Such attempts come fast, and V8 lets garbage grow to three times the live heap. Set last, as it voids the code cache.
    setFlagsFromString("--heap-growing-percent=100");
  } else {
    output.note(
      `Driver: ${sandbox.driver} (${sandbox.description})${passedOver ? `; not ${passedOver.driver}: ${passedOver.reason}` : ""}`,
    );
  }
  return { ...farm, failed };
}
