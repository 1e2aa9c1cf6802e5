import type { DriverChoice } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { openBubblewrap } from "./bubblewrap/driver.ts";
import { openDocker } from "./docker/driver.ts";
import { type Driver, UnusableDriver } from "./driver.ts";
import { ManagedSandbox } from "./managed-sandbox.ts";
import type { Sandbox } from "./sandbox.ts";

/** `auto` has another driver to turn to, so it does not wait as long for an engine. */
const AUTO_PATIENCE_MS = 4000;

export interface OpenedSandbox {
  sandbox: Sandbox;
  /** Why `auto` did not take Docker. */
  passedOver: string | null;
}

/** @throws UserError where the chosen driver, or for `auto` each of them, cannot work here. */
export async function openSandbox(choice: DriverChoice, options: { logger: Logger }): Promise<OpenedSandbox> {
  const { logger } = options;
  const opened = (driver: Driver, passedOver: string | null = null): OpenedSandbox => ({
    sandbox: new ManagedSandbox(driver, logger),
    passedOver,
  });
  if (choice === "docker") return opened(await openDocker(logger));
  if (choice === "bubblewrap") return opened(await openBubblewrap(logger));

  const docker = await openDocker(logger, AUTO_PATIENCE_MS).catch(unusable);
  if (!(docker instanceof UnusableDriver)) return opened(docker);
  const bubblewrap = await openBubblewrap(logger).catch(unusable);
  if (!(bubblewrap instanceof UnusableDriver)) return opened(bubblewrap, docker.reason);
  throw new UserError(
    `No sandbox can run here; mend either driver.\n${docker.message}\n${bubblewrap.message}`,
  );
}

function unusable(error: unknown): UnusableDriver {
  if (error instanceof UnusableDriver) return error;
  throw error;
}
