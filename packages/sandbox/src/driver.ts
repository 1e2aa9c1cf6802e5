import type { DriverName, ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { CapGap, Sandbox, SandboxRequest, SandboxResult } from "./sandbox.ts";

/** What differs between Docker and bubblewrap. `ManagedSandbox` makes a `Sandbox` of it. */
export interface Driver {
  readonly name: DriverName;
  readonly description: string;
  readonly capGaps: readonly CapGap[];
  pinImage(name: string, signal: AbortSignal): Promise<ImagePin>;
  provideImage(pin: ImagePin, signal: AbortSignal): Promise<unknown>;
  isUp(): Promise<boolean>;
  /** Null where it has no engine to build with. */
  readonly builder: Pick<Sandbox, "buildImage" | "saveImage" | "loadImage"> | null;
  run(request: SandboxRequest, signal: AbortSignal): Promise<SandboxResult>;
  reap(): Promise<number>;
  /** Called once, when no other call is under way. */
  close(): Promise<void>;
}

export class UnusableDriver extends UserError {
  /** A short phrase. */
  readonly reason: string;

  constructor(driver: "Docker" | "bubblewrap", reason: string, cure: string) {
    super(`Cannot use ${driver}: ${reason}. ${cure}`);
    this.reason = reason;
  }
}
