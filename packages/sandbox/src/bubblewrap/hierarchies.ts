import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { statOf } from "../process-stat.ts";
import { isWithin } from "../paths.ts";

const CONTROLLERS = ["memory", "cpu", "pids"] as const;
export type Controller = (typeof CONTROLLERS)[number];

/** A cgroup in which we may be able to create children. cgroup v1 has one for each controller. */
export interface Hierarchy {
  version: 1 | 2;
  folder: string;
  controllers: Controller[];
}

const OWN_LEAF = "evalfarm";

/** mountinfo escapes spaces and backslashes in octal, and systemd's names often have backslashes. */
function unescaped(path: string): string {
  return path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

/** Where this process's cgroups are mounted, from /proc/self/cgroup and /proc/self/mountinfo. */
export function parseHierarchies(memberships: string, mountinfo: string): Hierarchy[] {
  const mounts = mountinfo.split("\n").map((line) => {
    const [mount = [], source = []] = line.split(" - ").map((half) => half.split(" "));
    return {
      root: unescaped(mount[3] ?? ""),
      point: unescaped(mount[4] ?? ""),
      type: source[0],
      options: source[2]?.split(",") ?? [],
    };
  });
  return [...memberships.matchAll(/^\d+:([^:\n]*):(.+)$/gm)].flatMap(([, names = "", path = ""]) => {
    const version = names === "" ? 2 : 1;
    const controllers = CONTROLLERS.filter((name) => version === 2 || names.split(",").includes(name));
    const mount = mounts.find(
      ({ root, type, options }) =>
        isWithin(path, root) &&
        (version === 2
          ? type === "cgroup2"
          : type === "cgroup" && controllers.some((name) => options.includes(name))),
    );
    return mount ? [{ version, controllers, folder: join(mount.point, relative(mount.root, path)) }] : [];
  });
}

export function ownHierarchies(): Hierarchy[] {
  if (!existsSync("/proc/self/cgroup")) return [];
  const found = parseHierarchies(read("/proc/self/cgroup"), read("/proc/self/mountinfo"));
  return found.map(withAvailableControllers).filter(({ controllers }) => controllers.length > 0);
}

function withAvailableControllers(hierarchy: Hierarchy): Hierarchy {
  if (hierarchy.version === 1) return hierarchy;
  const folder = basename(hierarchy.folder) === OWN_LEAF ? dirname(hierarchy.folder) : hierarchy.folder;
  const list = join(folder, "cgroup.controllers");
  const available = existsSync(list) ? read(list).trim().split(" ") : [];
  return { version: 2, folder, controllers: CONTROLLERS.filter((name) => available.includes(name)) };
}

/**
 * In version 2, a cgroup that holds processes cannot pass controllers down. Where it holds only this command,
 * as a delegated scope does, its processes move to a leaf. Anywhere else this throws.
 */
export function delegateControllers({ version, folder, controllers }: Hierarchy): void {
  if (version === 1) return;
  const pids = read(join(folder, "cgroup.procs")).split("\n").filter(Boolean).map(Number);
  const launchers = launchersOf(process.pid);
  if (
    pids.length > 0 &&
    pids.every((pid) => launchers.includes(pid) || statOf(pid)?.parent === process.pid)
  ) {
    mkdirSync(join(folder, OWN_LEAF), { recursive: true });
    // The kernel takes one pid for each write.
    for (const pid of pids) appendFileSync(join(folder, OWN_LEAF, "cgroup.procs"), `${pid}\n`);
  }
  writeFileSync(join(folder, "cgroup.subtree_control"), controllers.map((name) => `+${name}`).join(" "));
}

/** A process and the ancestors in its process group, such as the npm and sh of `npx`. A terminal's shell is not one. */
function launchersOf(pid: number): number[] {
  const stat = statOf(pid);
  return stat && statOf(stat.parent)?.group === stat.group ? [pid, ...launchersOf(stat.parent)] : [pid];
}

function read(path: string): string {
  return readFileSync(path, "utf8");
}
