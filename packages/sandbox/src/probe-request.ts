import { DEFAULT_CAPS, type ImagePin } from "@evalfarm/protocol";
import type { SandboxRequest } from "./sandbox.ts";
import { snapshotOf } from "./memory-snapshot.ts";

/** A minimal request, with which a driver tests what works on this machine. */
export function probeRequest(image: ImagePin, command: readonly string[]): SandboxRequest {
  return {
    image,
    command,
    env: {},
    stdin: new Uint8Array(),
    workspace: snapshotOf({}),
    writable: false,
    caps: DEFAULT_CAPS,
    timeoutMs: 60_000,
    runtime: null,
    mounts: [],
    masks: [],
  };
}
