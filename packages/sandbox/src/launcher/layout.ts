import { posix } from "node:path";
import type { Mount } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Placement } from "../driver.ts";
import { isBeneath, isWithin } from "../paths.ts";
import { SANDBOX_PATHS, type EnvironmentSpec } from "../sandbox.ts";
import type { AcquireSnapshot } from "../snapshot-cache.ts";
import { GATEWAY_FOLDER, SYSTEM_BIN, SYSTEM_ETC } from "../system.ts";
import { placeBinds } from "./masks.ts";

/** Folders for the launcher's own use. */
export const STAGING_PATHS = {
  /** The read-only source of a writable workspace. */
  snapshot: "/evalfarm/snapshot",
  /** A command's stdin and FIFOs, when it cannot use the launcher's own streams. */
  stdio: "/evalfarm/stdio",
} as const;

const SCRATCH_FOLDERS = ["/tmp", "/dev/shm", SANDBOX_PATHS.home];
/** Nothing may be mounted over these or inside them. */
const RESERVED = [
  ["/proc", "/sys", "/dev", "/sbin", "/etc/hosts", SYSTEM_ETC, SYSTEM_BIN, GATEWAY_FOLDER],
  [SANDBOX_PATHS.workspace, SANDBOX_PATHS.inputs, SANDBOX_PATHS.outputs],
  Object.values(STAGING_PATHS),
].flat();

/** Every mount of a sandbox, parents first. `extraScratch` gives the sizes of more writable folders, by path. */
export async function layoutOf(
  spec: EnvironmentSpec,
  extraScratch: Readonly<Record<string, number>>,
  imageBinds: readonly Mount[],
  acquire: AcquireSnapshot,
): Promise<Placement[]> {
  const context = Object.entries(spec.context ?? {}).map(([path, snapshot]) => ({
    target: posix.resolve("/", path),
    snapshot,
  }));
  const mounts = spec.mounts.map(({ source, target }) => ({ source, target: posix.resolve("/", target) }));
  checkTargets(
    context.map(({ target }) => target),
    mounts.map(({ target }) => target),
  );

  const scratch = (target: string, bytes: number): Placement => ({ kind: "scratch", target, bytes });
  const { disk } = spec.caps;
  const layout = SCRATCH_FOLDERS.map((target) => scratch(target, disk));
  for (const [target, bytes] of Object.entries(extraScratch)) layout.push(scratch(target, bytes));

  const { location, bytes } = await acquire(spec.workspace);
  const workspace = spec.writable ? STAGING_PATHS.snapshot : SANDBOX_PATHS.workspace;
  layout.push({ kind: "snapshot", target: workspace, location });
  if (spec.writable) layout.push(scratch(SANDBOX_PATHS.workspace, bytes + disk));
  for (const { target, snapshot } of context) {
    layout.push({ kind: "snapshot", target, location: (await acquire(snapshot)).location });
  }

  layout.push(...placeBinds(imageBinds, mounts, spec.masks));
  return layout.sort((a, b) => a.target.length - b.target.length);
}

function checkTargets(snapshots: readonly string[], mounts: readonly string[]): void {
  const targets = [...snapshots, ...mounts];
  for (const [index, target] of targets.entries()) {
    if (target.includes("\0")) {
      throw new UserError(`The path ${JSON.stringify(target)} has a NUL. Remove it.`);
    }
    const taken =
      RESERVED.find((path) => isWithin(path, target) || isWithin(target, path)) ??
      SCRATCH_FOLDERS.find((path) => isWithin(path, target)) ??
      // Before 0.12, bubblewrap would follow a snapshot's link out of the sandbox, and make the mount point there.
      snapshots.find((path) => isBeneath(target, path)) ??
      targets.slice(0, index).find((path) => path === target);
    if (taken === undefined) continue;
    throw new UserError(
      `Nothing can be mounted at ${target}, because the sandbox already uses ${taken}. ` +
        'Give the mount another target, as in { source = "data", target = "/data" }.',
    );
  }
}
