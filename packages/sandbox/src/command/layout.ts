import { posix } from "node:path";
import type { Mount } from "@evalfarm/protocol";
import { MIB, UserError } from "@evalfarm/util";
import { showBinds } from "../host/masks.ts";
import { isBeneath, isWithin } from "../paths.ts";
import { SANDBOX_PATHS, type SandboxRequest } from "../sandbox.ts";
import type { HoldSnapshot } from "../snapshot-cache.ts";
import { footprintOf } from "../tree-tar.ts";

/** The launcher's own. */
export const STAGING_PATHS = {
  /** What a writable workspace is copied from. */
  snapshot: "/evalfarm/snapshot",
  /** Holds the command's stdin, where the real one carries the inputs. */
  stdin: "/evalfarm/stdin",
} as const;

/** Where links in /etc may lead. */
export const SYSTEM_ETC = "/evalfarm/etc";

/** Something at a path in a sandbox. Only `scratch` is writable. */
export type Placement = { target: string } & (
  | { kind: "scratch"; bytes: number }
  | { kind: "snapshot"; location: string }
  | { kind: "bind"; source: string }
  | { kind: "hidden_folder" }
  | { kind: "hidden_file" }
);

const SCRATCH_FOLDERS = ["/tmp", "/dev/shm", SANDBOX_PATHS.home];
/** Nothing may be mounted over these or inside them. */
const SEALED = [
  ["/proc", "/sys", "/dev", "/sbin", "/etc/hosts", SYSTEM_ETC],
  [SANDBOX_PATHS.workspace, SANDBOX_PATHS.inputs, SANDBOX_PATHS.outputs],
  Object.values(STAGING_PATHS),
].flat();

/** Everything that a driver mounts for a request, each after whatever it lies in. */
export async function layoutOf(
  request: SandboxRequest,
  imageBinds: readonly Mount[],
  hold: HoldSnapshot,
): Promise<Placement[]> {
  const context = Object.entries(request.context ?? {}).map(([path, snapshot]) => ({
    target: posix.resolve("/", path),
    snapshot,
  }));
  const mounts = request.mounts.map(({ source, target }) => ({ source, target: posix.resolve("/", target) }));
  checkTargets(
    context.map(({ target }) => target),
    mounts.map(({ target }) => target),
  );

  const scratch = (target: string, bytes: number): Placement => ({ kind: "scratch", target, bytes });
  const { disk } = request.caps;
  const layout = SCRATCH_FOLDERS.map((target) => scratch(target, disk));
  if (request.collect) layout.push(scratch(SANDBOX_PATHS.outputs, disk));
  if (request.inputs) {
    layout.push(scratch(SANDBOX_PATHS.inputs, footprintOf(request.inputs.tree) + MIB));
    layout.push(scratch(STAGING_PATHS.stdin, request.stdin.length + MIB));
  }

  const workspace = await hold(request.workspace);
  const target = request.writable ? STAGING_PATHS.snapshot : SANDBOX_PATHS.workspace;
  layout.push({ kind: "snapshot", target, location: workspace.location });
  if (request.writable) layout.push(scratch(SANDBOX_PATHS.workspace, workspace.bytes + disk));
  for (const folder of context) {
    layout.push({
      kind: "snapshot",
      target: folder.target,
      location: (await hold(folder.snapshot)).location,
    });
  }

  layout.push(...showBinds(imageBinds, mounts, request.masks));
  return layout.sort((a, b) => a.target.length - b.target.length);
}

function checkTargets(snapshots: readonly string[], mounts: readonly string[]): void {
  const targets = [...snapshots, ...mounts];
  for (const [index, target] of targets.entries()) {
    const taken =
      SEALED.find((path) => isWithin(path, target) || isWithin(target, path)) ??
      SCRATCH_FOLDERS.find((path) => isWithin(path, target)) ??
      // Before 0.12, bubblewrap would follow a snapshot's link out of the sandbox, and make the mount point there.
      snapshots.find((path) => isBeneath(target, path)) ??
      targets.slice(0, index).find((path) => path === target);
    if (taken === undefined) continue;
    throw new UserError(
      `Nothing can be mounted at ${target}, for the sandbox already uses ${taken}. ` +
        'Give the mount another target, as in { source = "data", target = "/data" }.',
    );
  }
}
