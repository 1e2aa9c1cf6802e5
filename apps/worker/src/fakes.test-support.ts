import { DEFAULT_CAPS, type ImagePin, type JobRequirements, type SandboxSettings } from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";
import { pino } from "pino";
import type { WorkerCapabilities } from "./capabilities.ts";
import { ImageCache } from "./image-cache.ts";
import type { Policy } from "./policy.ts";

export const IMAGE: ImagePin = { kind: "host", python: null, node: null };

export function policyWith(changes: Partial<Policy> = {}): Policy {
  const images = { defaultImage: null, images: [], hostImage: true, builds: false, root: false };
  return { ...images, mountRoots: [], runtimes: [], runtime: null, ceilings: {}, ...changes };
}

export function requirementsWith(changes: Partial<SandboxSettings> = {}): JobRequirements {
  const sandbox: SandboxSettings = {
    driver: "auto",
    image: null,
    build: null,
    caps: DEFAULT_CAPS,
    reserve: { memory: null, cpus: null },
    runtime: null,
    writable: false,
    mounts: [],
    env: {},
    upstreams: [],
    ...changes,
  };
  return {
    sandbox,
    image: IMAGE,
    isPreparing: false,
    timeout_seconds: 10,
    spec_version: 1,
  };
}

/** A worker with no engine behind it: its sandbox has only the methods that the test passes. */
export function capabilitiesWith(sandbox: object, policy = policyWith()): WorkerCapabilities {
  return {
    sandbox: { driver: "docker", capGaps: [], ensureImage: () => Promise.resolve(), ...sandbox },
    gateway: { prepare: () => Promise.resolve(), checkAccess: () => {} },
    capacity: { slots: 1, memory: GIB, cpus: 1, calls: 0 },
    images: new ImageCache(undefined, undefined, pino({ level: "silent" })),
    scratchFolder: null,
    policy,
  } as unknown as WorkerCapabilities;
}
