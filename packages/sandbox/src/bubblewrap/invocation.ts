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
  env: Readonly<Record<string, string>>;
  command: readonly string[];
  hasGateway: boolean;
}

export interface Invocation {
  /** The command that starts a spawner shell suitable for this sandbox. */
  spawner: string[];
  argv: string[];
  /** bwrap reads these from a descriptor, which keeps the environment out of `ps`. */
  options: string[];
}

const SHELL = ["/bin/sh", "-s"];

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
  const argv = [programs.bwrap, "--args", String(PIPES.options), "--", ...plan.command];
  const { spawner, options } = asSandboxUser(plan, programs, tools);
  if (!plan.hasGateway) return { spawner, argv, options };
  return {
    spawner: inGatewayNetwork(programs.bwrap, plan.system, spawner),
    argv,
    options: [...options, "--share-net"],
  };
}

function asSandboxUser(plan: SandboxPlan, programs: Programs, tools: HostFiles): Omit<Invocation, "argv"> {
  if (programs.setpriv === null) {
    return { spawner: SHELL, options: optionsOf(plan, programs, (source) => source) };
  }

  // A user namespace that root makes is still root to the host's files, so we become the sandbox's user first.
  // That user may not reach the sources, say beneath /root, so an outer bwrap binds them where it can.
  const sources: string[] = [];
  const staged = (index: number): string => `/tmp/source/${index}`;
  const options = optionsOf(plan, programs, (source) =>
    tools.binds.some((bind) => bind.source === source) ? source : staged(sources.push(source) - 1),
  );
  const outer = [
    [programs.bwrap, "--bind", "/proc", "/proc", "--dev", "/dev", "--dir", "/tmp/source"],
    tools.binds.flatMap(({ source }) => readOnly(source, source)),
    [...tools.links].flatMap(([path, target]) => ["--symlink", target, path]),
    sources.flatMap((source, index) => readOnly(source, staged(index))),
    ["--", programs.setpriv, `--reuid=${SANDBOX_USER}`, `--regid=${SANDBOX_USER}`, "--clear-groups", "--"],
  ].flat();
  return { spawner: [...outer, ...SHELL], options };
}

function optionsOf(plan: SandboxPlan, programs: Programs, sourcePath: (source: string) => string): string[] {
  const place = (placement: Placement): string[] => {
    const { target } = placement;
    if (placement.kind === "bind") return readOnly(sourcePath(placement.source), target);
    if (placement.kind === "snapshot") return readOnly(sourcePath(placement.location), target);
    if (placement.kind === "hidden_file") return readOnly(sourcePath(join(plan.system, EMPTY_FILE)), target);
    const size =
      placement.kind === "scratch" && programs.canSizeTmpfs ? ["--size", String(placement.bytes)] : [];
    return [...size, "--tmpfs", target];
  };
  const linked = Object.keys(SYSTEM_FILES)
    .map((path) => `/${path}`)
    .filter((path) => !plan.layout.some(({ target }) => target === path));
  // A mount brings its own links, and bwrap refuses to make one that is there.
  const isInsideBind = (path: string): boolean =>
    plan.layout.findLast(({ target }) => isWithin(path, target))?.kind === "bind";
  const hidden = plan.layout.filter(({ kind }) => kind === "hidden_folder").map(({ target }) => target);
  return [
    ["--unshare-all", "--unshare-user", "--uid", String(SANDBOX_USER), "--gid", String(SANDBOX_USER)],
    ["--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", HOSTNAME],
    ["--info-fd", String(INFO_FD), "--seccomp", String(PIPES.seccomp)],
    ["--proc", "/proc", "--dev", "/dev"],
    // One bind and some links, since bwrap reads the whole mount table for each bind.
    readOnly(sourcePath(join(plan.system, "etc")), SYSTEM_ETC),
    ["--dir", "/etc"],
    linked.flatMap((path) => ["--symlink", join(SYSTEM_ETC, basename(path)), path]),
    plan.layout.flatMap(place),
    [...plan.links].flatMap(([path, target]) => (isInsideBind(path) ? [] : ["--symlink", target, path])),
    // Remounted last, since mount points must be created in them first.
    [...hidden, "/dev", "/"].flatMap((path) => ["--remount-ro", path]),
    ["--chdir", SANDBOX_PATHS.workspace, "--clearenv"],
    Object.entries(plan.env).flatMap(([name, value]) => ["--setenv", name, value]),
  ].flat();
}

/**
 * Creates the parent with `--dir`, since bwrap would otherwise give it mode 700. From 0.12, `--dir` rejects a path that
 * ends in a link to a folder, hence the dot.
 */
function readOnly(source: string, target: string): string[] {
  return ["--dir", `${dirname(target)}/.`, "--ro-bind", source, target];
}
