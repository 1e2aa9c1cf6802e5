import { basename, dirname, join } from "node:path";
import type { Placement } from "../driver.ts";
import { type HostFiles, hostFiles, SYSTEM_FOLDERS } from "../host/host-image.ts";
import { isBeneath, isWithin } from "../paths.ts";
import { SANDBOX_PATHS } from "../sandbox.ts";
import { HOSTNAME, SANDBOX_USER, SYSTEM_ETC, SYSTEM_FILES } from "../system.ts";
import { inGatewayNetwork } from "./gateway-network.ts";
import type { Programs } from "./programs.ts";
import { INFO_FD, PIPES } from "./spawner-script.ts";

/** The file in the system snapshot that is mounted over each masked file. */
export const EMPTY_FILE = "empty";

interface SandboxPlan {
  layout: readonly Placement[];
  links: ReadonlyMap<string, string>;
  /** Where the system snapshot is stored. */
  system: string;
  hasGateway: boolean;
}

/** All of a sandbox's bwrap but its command and variables. */
export interface Invocation {
  /** The command that starts a spawner shell suitable for this sandbox. */
  spawner: string[];
  /** bwrap reads these from a descriptor, which keeps the environment out of `ps`. */
  options: string[];
}

const SHELL = ["/bin/sh", "-s"];
const STAGED_ROOT = "/tmp/root";
const ISOLATION = [
  ["--unshare-all", "--unshare-user", "--uid", String(SANDBOX_USER), "--gid", String(SANDBOX_USER)],
  ["--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", HOSTNAME],
  ["--info-fd", String(INFO_FD), "--seccomp", String(PIPES.seccomp)],
  ["--chdir", SANDBOX_PATHS.workspace, "--clearenv"],
].flat();

/** The host files that bwrap and the shell need in order to run. */
export function toolFilesOf({ bwrap }: Programs): HostFiles {
  const isOwnInstallation = !SYSTEM_FOLDERS.some((folder) => isWithin(bwrap, folder));
  const installation = isOwnInstallation ? [bwrap, join(bwrap, "../../lib")] : [];
  const { binds, links } = hostFiles([...SYSTEM_FOLDERS, "/etc/ld.so.cache", ...installation]);
  // Every sandbox would inherit a mount such as /usr/bin inside /usr, and pay for it at each of its own.
  return {
    binds: binds.filter(({ source }) => !binds.some((other) => isBeneath(source, other.source))),
    links,
  };
}

export function invocationOf(plan: SandboxPlan, programs: Programs, tools: HostFiles): Invocation {
  const { spawner, options } = asSandboxUser(plan, programs, tools);
  if (!plan.hasGateway) return { spawner, options };
  return {
    spawner: inGatewayNetwork(programs.bwrap, plan.system, spawner),
    options: [...options, "--share-net"],
  };
}

function asSandboxUser(plan: SandboxPlan, programs: Programs, tools: HostFiles): Invocation {
  if (programs.setpriv === null) {
    const root = ["--proc", "/proc", "--dev", "/dev", ...sharedMounts(plan, "/")];
    const own = ownMounts(plan, programs, (source) => source);
    const remounts = ["--remount-ro", "/dev", "--remount-ro", "/"];
    return { spawner: SHELL, options: [...ISOLATION, ...root, ...own, ...remounts] };
  }

  // A user namespace that root makes is still root to the host's files, so we become the sandbox's user first.
  // That user may not reach the sources, say beneath /root, so an outer bwrap binds them where it can. It also builds
  // the read-only root, once for all of the spawner's sandboxes: bwrap reads the whole mount table for each bind.
  const sources: string[] = [];
  const staged = (index: number): string => `/tmp/source/${index}`;
  const root = ["--ro-bind", STAGED_ROOT, "/", "--proc", "/proc", "--dev-bind", "/dev", "/dev"];
  const own = ownMounts(plan, programs, (source) => staged(sources.push(source) - 1));
  const outer = [
    [programs.bwrap, "--bind", "/proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"],
    tools.binds.flatMap(({ source }) => readOnly(source, source)),
    [...tools.links].flatMap(([path, target]) => link(target, path)),
    sharedMounts(plan, STAGED_ROOT),
    sources.flatMap((source, index) => readOnly(source, staged(index))),
    ["--", programs.setpriv, `--reuid=${SANDBOX_USER}`, `--regid=${SANDBOX_USER}`, "--clear-groups", "--"],
  ].flat();
  return { spawner: [...outer, ...SHELL], options: [...ISOLATION, ...root, ...own] };
}

/** The host's path that a placement shows, or null for a tmpfs. */
function sourceOf(placement: Placement, { system }: SandboxPlan): string | null {
  if (placement.kind === "bind") return placement.source;
  if (placement.kind === "snapshot") return placement.location;
  return placement.kind === "hidden_file" ? join(system, EMPTY_FILE) : null;
}

/** The innermost mount that has the path inside it. */
function parentOf(path: string, { layout }: SandboxPlan): Placement | undefined {
  return layout.findLast(({ target }) => isBeneath(path, target));
}

/** Builds, at `root`, all that no sandbox can change: the outermost binds and links, and the other mounts' folders. */
function sharedMounts(plan: SandboxPlan, root: string): string[] {
  const links = [
    ...Object.keys(SYSTEM_FILES).map((path) => [`/${path}`, join(SYSTEM_ETC, basename(path))] as const),
    ...plan.links,
  ].filter(([path]) => !plan.layout.some(({ target }) => isWithin(path, target)));
  return [
    ["/proc", "/dev", "/etc"].flatMap((path) => ["--dir", join(root, path)]),
    readOnly(join(plan.system, "etc"), join(root, SYSTEM_ETC)),
    plan.layout.flatMap((placement) => {
      if (parentOf(placement.target, plan)) return [];
      const [source, target] = [sourceOf(placement, plan), join(root, placement.target)];
      return source === null ? ["--dir", target] : readOnly(source, target);
    }),
    links.flatMap(([path, target]) => link(target, join(root, path))),
  ].flat();
}

/** What each sandbox mounts anew: every tmpfs, and whatever is inside another mount. */
function ownMounts(plan: SandboxPlan, programs: Programs, sourcePath: (source: string) => string): string[] {
  const place = (placement: Placement): string[] => {
    const [source, { target }] = [sourceOf(placement, plan), placement];
    if (source !== null) return parentOf(target, plan) ? readOnly(sourcePath(source), target) : [];
    const size =
      placement.kind === "scratch" && programs.canSizeTmpfs ? ["--size", String(placement.bytes)] : [];
    return [...size, "--tmpfs", target];
  };
  // A bind brings its own links, and bwrap refuses to make one that is there.
  const isInsideTmpfs = (path: string): boolean => {
    const mount = plan.layout.findLast(({ target }) => isWithin(path, target));
    return mount !== undefined && sourceOf(mount, plan) === null;
  };
  return [
    plan.layout.flatMap(place),
    [...plan.links].flatMap(([path, target]) => (isInsideTmpfs(path) ? ["--symlink", target, path] : [])),
    // Remounted last, since mount points must be created in them first.
    plan.layout.flatMap(({ kind, target }) => (kind === "hidden_folder" ? ["--remount-ro", target] : [])),
  ].flat();
}

/**
 * Creates the parent with `--dir`, since bwrap would otherwise give it mode 700. From 0.12, `--dir` rejects a path that
 * ends in a link to a folder, hence the dot.
 */
function readOnly(source: string, target: string): string[] {
  return ["--dir", `${dirname(target)}/.`, "--ro-bind", source, target];
}

/** Creates the parent, as `readOnly` does. */
function link(target: string, path: string): string[] {
  return ["--dir", `${dirname(path)}/.`, "--symlink", target, path];
}
