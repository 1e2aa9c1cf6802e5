import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { ImagePin, Mount } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { SYSTEM_PATH } from "../system.ts";
import { isBeneath, isWithin } from "../paths.ts";
import { SANDBOX_PATHS } from "../sandbox.ts";
import { findInterpreters, type Interpreter } from "./interpreters.ts";

type HostPin = Extract<ImagePin, { kind: "host" }>;

export interface HostFiles {
  binds: Mount[];
  /** The links on the way to the binds, such as /bin, by path. */
  links: Map<string, string>;
}

/** This machine's programs, as an image. */
export interface HostImage extends HostFiles {
  pin: HostPin;
  env: Record<string, string>;
}

export const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const SYSTEM_CONFIG_PATHS = [
  "/etc/alternatives",
  "/etc/ld.so.cache",
  "/etc/ssl/certs",
  "/etc/fonts",
  "/etc/mime.types",
];

export async function findHostImage(): Promise<HostImage> {
  const { python, node } = await findInterpreters();
  const interpreters = [python, node].filter((interpreter) => interpreter !== null);
  const system = SYSTEM_PATH.split(":");
  const own = interpreters.map(({ path }) => dirname(sandboxPath(path)));
  // A system folder goes last, or its `node` would hide that of nvm.
  const leading = own.sort((a, b) => system.indexOf(a) - system.indexOf(b));
  return {
    ...hostFiles([...SYSTEM_FOLDERS, ...SYSTEM_CONFIG_PATHS, ...interpreters.flatMap(({ parts }) => parts)]),
    pin: { kind: "host", python: pinOf(python), node: pinOf(node) },
    env: { PATH: [...new Set([...leading, ...system])].join(":") },
  };
}

/** The bind mounts and symlinks that make these paths resolve in a sandbox as they do on the host. */
export function hostFiles(paths: readonly string[]): HostFiles {
  const links = new Map<string, string>();
  const existing = paths.filter((path) => existsSync(path));
  for (const path of existing) recordLinks(path, links);
  const sources = [...new Set(existing.map((path) => realpathSync(path)))];
  const isInsideBind = (path: string): boolean => sources.some((source) => isBeneath(path, source));

  const binds = sources.map((source) => ({ source, target: sandboxPath(source) }));
  const needed = [...links].filter(([path]) => !isInsideBind(path));
  return { binds, links: new Map(needed.map(([path, target]) => [sandboxPath(path), sandboxPath(target)])) };
}

function recordLinks(path: string, links: Map<string, string>): void {
  if (path === "/") return;
  recordLinks(dirname(path), links);
  const folder = realpathSync(dirname(path));
  const here = join(folder, basename(path));
  if (links.has(here) || !lstatSync(here).isSymbolicLink()) return;
  const target = resolve(folder, readlinkSync(here));
  links.set(here, target);
  recordLinks(target, links);
}

/** Dev containers keep projects, and so venvs, at the very path where a sandbox has its workspace. */
function sandboxPath(path: string): string {
  return isWithin(path, SANDBOX_PATHS.workspace) ? `/host${path}` : path;
}

function pinOf(interpreter: Interpreter | null): HostPin["python"] {
  return interpreter && { path: sandboxPath(interpreter.path), version: interpreter.version };
}

export function checkHostPin(image: HostImage, pin: HostPin): void {
  if (isDeepStrictEqual([image.pin.python, image.pin.node], [pin.python, pin.node])) return;
  throw new UserError(
    `The run is pinned to a host with ${describe(pin)}, but this one has ${describe(image.pin)}. ` +
      "Put the same interpreters on PATH, or start a new run.",
  );
}

function describe(pin: HostPin): string {
  const one = (name: string, found: HostPin["python"]): string =>
    found ? `${name} ${found.version} at ${found.path}` : `no ${name}`;
  return `${one("Python", pin.python)} and ${one("Node", pin.node)}`;
}
