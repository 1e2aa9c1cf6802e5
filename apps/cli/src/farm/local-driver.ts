import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  type DriverName,
  HOST_IMAGE,
  type OperatorConfig,
  type RunSpec,
  type SandboxSettings,
  usesAppSandbox,
  usesGateway,
} from "@evalfarm/protocol";
import type { HostImageUse } from "@evalfarm/sandbox";

const DRIVER_FILE = "driver";

export interface LocalRun {
  spec: RunSpec;
  hasCaseImages: boolean;
  isResumed: boolean;
}

/** For a resume to read. */
export function recordDriver(stateFolder: string, driver: DriverName): Promise<void> {
  return writeFile(join(stateFolder, DRIVER_FILE), driver);
}

/** What the run asks of the host image, or undefined if it may need more than bubblewrap has. */
export async function hostImageUse(
  { spec, hasCaseImages, isResumed }: LocalRun,
  { sandbox: allowed }: OperatorConfig,
  stateFolder: string,
): Promise<HostImageUse | undefined> {
  const sandboxes = [
    ...(usesAppSandbox(spec) ? [spec.sandbox] : []),
    ...(spec.climb?.propose.length ? [spec.climb.propose_sandbox] : []),
  ];
  // Without root, bubblewrap's processes have the user's own rights in a mount, where Docker's have nobody's.
  const isPlain = ({ image, build, runtime, root, mounts }: SandboxSettings): boolean =>
    (image ?? allowed.default_image ?? HOST_IMAGE) === HOST_IMAGE &&
    mounts.length === 0 &&
    !build &&
    !runtime &&
    !root;
  if (hasCaseImages || allowed.host_image === false || !sandboxes.every(isPlain)) return undefined;
  // A run that began on Docker may be pinned to its fallback image, and its durations include Docker's.
  const earlier = isResumed && (await readFile(join(stateFolder, DRIVER_FILE), "utf8").catch(() => "docker"));
  return earlier === "docker" ? undefined : { gateway: sandboxes.some(usesGateway) };
}
