import { type DriverChoice, type DriverName, driverNameSchema } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { openBubblewrap } from "./bubblewrap/driver.ts";
import type { Service, ServiceOptions } from "./docker/service.ts";
import { DriverUnavailableError, type OpenDriver } from "./driver.ts";
import { createManager } from "./sandbox-manager.ts";
import type { Sandbox } from "./sandbox-interface.ts";

// Docker's client is slow to load, and bubblewrap does not need it.
const openDocker: OpenDriver = async (...given) => (await import("./docker/driver.ts")).openDocker(...given);

export async function startService(options: ServiceOptions): Promise<Service> {
  return (await import("./docker/service.ts")).startService(options);
}

const DRIVERS: Record<DriverName, OpenDriver> = { docker: openDocker, bubblewrap: openBubblewrap };

/** `auto` can fall back to another driver, so it waits less long for an engine. */
const AUTO_TIMEOUT_MS = 4000;

export interface OpenedSandbox {
  sandbox: Sandbox;
  /** Why `auto` did not use its first choice, Docker. */
  dockerUnavailableReason: string | null;
}

/** @throws UserError if the chosen driver, or with `auto` every driver, cannot work here. */
export async function openSandbox(
  choice: DriverChoice,
  { logger }: { logger: Logger },
): Promise<OpenedSandbox> {
  const isAuto = choice === "auto";
  const failures: DriverUnavailableError[] = [];
  for (const name of isAuto ? driverNameSchema.options : [choice]) {
    try {
      const driver = await DRIVERS[name](logger, isAuto ? AUTO_TIMEOUT_MS : undefined);
      const sandbox = createManager(name, driver, logger);
      return { sandbox, dockerUnavailableReason: failures[0]?.reason ?? null };
    } catch (error) {
      if (!isAuto || !(error instanceof DriverUnavailableError)) throw error;
      failures.push(error);
    }
  }
  const causes = failures.map(({ message }) => message).join("\n");
  throw new UserError(`No sandbox can run here; fix one of the drivers.\n${causes}`);
}
