import { type DriverChoice, type DriverName, HOST_IMAGE } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { openBubblewrap } from "./bubblewrap/driver.ts";
import type { Service, ServiceOptions } from "./docker/service.ts";
import { DriverUnavailableError, type OpenDriver } from "./driver.ts";
import { probeRequest } from "./probe-request.ts";
import { createManager } from "./sandbox-manager.ts";
import type { Sandbox } from "./sandbox-interface.ts";

// Docker's client is slow to load, and bubblewrap does not need it.
const openDocker: OpenDriver = async (...given) => (await import("./docker/driver.ts")).openDocker(...given);
const openKubernetes: OpenDriver = async (logger) =>
  (await import("./kubernetes/driver.ts")).openKubernetes(logger);

export async function startService(options: ServiceOptions): Promise<Service> {
  return (await import("./docker/service.ts")).startService(options);
}

const DRIVERS: Record<DriverName, OpenDriver> = {
  docker: openDocker,
  bubblewrap: openBubblewrap,
  kubernetes: openKubernetes,
};

/** `auto` can fall back to another driver, so it waits less long for an engine. */
const AUTO_TIMEOUT_MS = 4000;

export interface OpenedSandbox {
  sandbox: Sandbox;
  /** The driver that `auto` would rather have used, and why it did not. */
  passedOver: { driver: DriverName; reason: string } | null;
}

/** Given if every sandbox will have the host image, so that either driver could serve. */
export interface HostImageUse {
  gateway: boolean;
}

interface OpenOptions {
  logger: Logger;
  hostImageUse?: HostImageUse | undefined;
}

/** @throws UserError if the chosen driver, or with `auto` every driver, cannot work here. */
export async function openSandbox(choice: DriverChoice, options: OpenOptions): Promise<OpenedSandbox> {
  if (choice === "auto") return openAuto(options);
  const { logger } = options;
  return { sandbox: createManager(choice, await DRIVERS[choice](logger), logger), passedOver: null };
}

async function tryOpen(
  name: DriverName,
  { logger, hostImageUse }: OpenOptions,
): Promise<Sandbox | DriverUnavailableError> {
  let sandbox: Sandbox | undefined;
  try {
    sandbox = createManager(name, await DRIVERS[name](logger, AUTO_TIMEOUT_MS), logger);
    if (name === "bubblewrap" && hostImageUse?.gateway) {
      // Some machines allow bubblewrap, but not the nesting that the gateway takes.
      const gateway = { accept: () => {}, waitedMs: () => 0 };
      await sandbox.run({ ...probeRequest(await sandbox.pinImage(HOST_IMAGE), ["true"]), gateway });
    }
    return sandbox;
  } catch (error) {
    await sandbox?.close();
    if (error instanceof DriverUnavailableError) return error;
    throw error;
  }
}

/** Docker, unless bubblewrap, which is ten times as fast, can do the same work under the same caps. */
async function openAuto(options: OpenOptions): Promise<OpenedSandbox> {
  const first = options.hostImageUse && (await tryOpen("bubblewrap", options));
  const fast = first instanceof Error ? undefined : first;
  if (fast?.capGaps.length === 0) return { sandbox: fast, passedOver: null };

  const docker = await tryOpen("docker", options).catch(async (error: unknown) => {
    await fast?.close();
    throw error;
  });
  if (docker instanceof Error) {
    const sandbox = first ?? (await tryOpen("bubblewrap", options));
    if (!(sandbox instanceof Error)) {
      return { sandbox, passedOver: { driver: "docker", reason: docker.reason } };
    }
    throw new UserError(
      `No sandbox can run here; fix one of the drivers.\n${docker.message}\n${sandbox.message}`,
    );
  }
  if (!fast) return { sandbox: docker, passedOver: null };

  const weaker = fast.capGaps
    .map(({ cap }) => cap)
    .filter((cap) => !docker.capGaps.some((gap) => gap.cap === cap));
  await (weaker.length > 0 ? fast : docker).close();
  if (weaker.length === 0) return { sandbox: fast, passedOver: null };
  const reason = `it is faster, but cannot fully enforce ${weaker.join(" or ")} here (\`evalfarm doctor\` gives the fix)`;
  return { sandbox: docker, passedOver: { driver: "bubblewrap", reason } };
}
