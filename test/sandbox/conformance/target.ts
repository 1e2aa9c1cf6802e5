import type { Caps, DriverName } from "@evalfarm/protocol";
import { afterAll, beforeAll } from "vitest";
import { OwnerProcess, type OwnerOptions } from "../support/owner.ts";

/** A driver and image under test. `owner` and `gaps` are there once the tests run. */
export interface Target {
  driver: DriverName;
  image: string;
  engine?: string;
  options: OwnerOptions;
  owner: OwnerProcess;
  gaps: (keyof Caps)[];
}

/** Opens the driver for the length of the current suite. */
export function openTarget(settings: Pick<Target, "driver" | "image" | "engine"> & OwnerOptions) {
  const env = settings.engine ? { DOCKER_HOST: settings.engine } : settings.env;
  const target = { ...settings, options: { env, nonRoot: settings.nonRoot } } as Partial<Target> as Target;
  beforeAll(async () => {
    target.owner = new OwnerProcess(target.options);
    target.gaps = (await target.owner.call("open", target.driver)).capGaps.map(({ cap }) => cap);
    await target.owner.call("pin", target.image);
  });
  afterAll(() => target.owner.stop());
  return target;
}

/** A pod has only its node's limit, which the driver must then report. */
export const hasNoProcessCap = ({ driver, gaps }: Target) => driver === "kubernetes" && gaps.includes("pids");
