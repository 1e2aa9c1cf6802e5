import type { Caps, DriverName } from "@evalfarm/protocol";
import type { OwnerProcess, OwnerOptions } from "../support/owner.ts";

/** A driver and image under test. `owner` and `gaps` are there once the tests run. */
export interface Target {
  driver: DriverName;
  image: string;
  engine?: string;
  options: OwnerOptions;
  owner: OwnerProcess;
  gaps: (keyof Caps)[];
}
