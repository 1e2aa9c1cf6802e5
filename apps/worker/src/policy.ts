import { realpath } from "node:fs/promises";
import {
  BUILT_IMAGES,
  type Build,
  buildKey,
  type Ceilings,
  type DriverName,
  HOST_IMAGE,
  type ImagePin,
  type Mount,
  type JobRequirements,
  type SandboxSettings,
  meetsChoice,
  runsContainers,
} from "@evalfarm/protocol";
import { formatBytes, globMatcher, UserError } from "@evalfarm/util";
import { hashOf } from "@evalfarm/workspace";

type Requested = Pick<JobRequirements, "sandbox" | "image" | "timeout_seconds">;

const BYTE_CAPS: ReadonlySet<string> = new Set(["memory", "disk", "output_limit"]);

/** What the worker's operator lets a submitted config ask for. */
export interface Policy {
  /** The image for a run that names none. */
  defaultImage: string | null;
  /** Globs for the other images that a run may name. */
  images: readonly string[];
  /** Whether a sandbox may see this machine's `/usr` and interpreters. */
  hostImage: boolean;
  /** Whether a run may have an image built, which runs its commands as root and with the network. */
  builds: boolean;
  /** Whether an agent task may run, as root on a writable root file system. */
  root: boolean;
  /** Real paths of the folders that may be mounted, with their subfolders. */
  mountRoots: readonly string[];
  runtimes: readonly string[] | "any";
  /** The runtime for a run that names none. */
  runtime: string | null;
  ceilings: Ceilings;
}

export function builtImageName(build: Build): string {
  return `${BUILT_IMAGES}:${hashOf(buildKey(build)).slice(0, 40)}`;
}

async function allowedMount(mount: Mount, policy: Policy): Promise<Mount> {
  // Resolve the path, so that neither a symlink nor `..` leads out of an allowed folder.
  const source = await realpath(mount.source).catch(() => null);
  const isInside = (root: string): boolean => root === "/" || `${source}/`.startsWith(`${root}/`);
  if (source !== null && policy.mountRoots.some(isInside)) return { ...mount, source };
  throw new UserError(
    `The worker does not offer ${mount.source} as a mount. Create it there, and start the worker with --allow-mount for it.`,
  );
}

export function requireUnderCeilings(amounts: Readonly<Record<string, number>>, { ceilings }: Policy): void {
  for (const [name, asked] of Object.entries(amounts)) {
    const max = ceilings[name as keyof Ceilings] ?? Infinity;
    if (asked <= max) continue;
    const [wanted, allowed] = [asked, max].map(BYTE_CAPS.has(name) ? formatBytes : String);
    throw new UserError(
      `The run has ${name} = ${wanted}, and the worker allows at most ${allowed}. Set it lower in the config.`,
    );
  }
}

function runtimeFor({ runtime }: SandboxSettings, driver: DriverName, policy: Policy): string | null {
  if (runtime === null || runtime === policy.runtime) return policy.runtime;
  if (!runsContainers(driver)) {
    throw new UserError(
      `runtime = "${runtime}" needs the Docker driver. Start an engine, or remove that key.`,
    );
  }
  if (policy.runtimes === "any" || policy.runtimes.includes(runtime)) return runtime;
  throw new UserError(
    `The worker does not offer runtime = "${runtime}". Remove that key, or start the worker with --allow-runtime for it.`,
  );
}

/** Throws a `UserError` if the operator does not allow this image. */
export function admitImage(name: string, policy: Policy): void {
  if (name === policy.defaultImage) return;
  if (name.includes(BUILT_IMAGES)) {
    throw new UserError(`${name} was built for a run. Name its dockerfile or requirements instead.`);
  }
  if (name === HOST_IMAGE) {
    if (policy.hostImage) return;
    throw new UserError(
      'The worker does not offer image = "host". Name an image in [sandbox], or start the worker with --allow-host-image.',
    );
  }
  if (globMatcher(policy.images)(name)) return;
  const offered = [...policy.images, policy.defaultImage ?? []].flat().join(", ");
  throw new UserError(
    `The worker does not offer the image ${name}. Its operator allows: ${offered || "none"}.`,
  );
}

export function admitBuild(driver: DriverName, policy: Policy): void {
  if (driver !== "docker") {
    const fix = runsContainers(driver)
      ? "Push the image to a registry, and name it"
      : "Start an engine, or use a venv on PATH";
    throw new UserError(`dockerfile and requirements need the Docker driver. ${fix}.`);
  }
  if (!policy.builds) {
    throw new UserError(
      "The worker does not build images. Name one in [sandbox], or have its operator set builds = true.",
    );
  }
}

/** Only a build yields a pin with a built image's name, since `admitImage` refuses such names. */
export function admitPin(pin: ImagePin, driver: DriverName, policy: Policy): void {
  if (pin.kind === "named" && pin.name.startsWith(`${BUILT_IMAGES}:`)) admitBuild(driver, policy);
  else admitImage(pin.kind === "host" ? HOST_IMAGE : pin.name, policy);
}

/** Returns the settings to use. Throws a `UserError` if the policy forbids the requested sandbox. */
export async function admit(
  requested: Requested,
  driver: DriverName,
  policy: Policy,
): Promise<Pick<SandboxSettings, "mounts" | "runtime" | "reserve">> {
  const { sandbox: settings, image } = requested;
  if (!meetsChoice(driver, settings.driver)) {
    throw new UserError(
      `The run asks for the ${settings.driver} driver, and the worker has ${driver}. Change driver, or the worker's --driver.`,
    );
  }
  if (settings.root && !policy.root) {
    throw new UserError(
      "The worker does not run agent tasks, which need root. Have its operator set root = true in [sandbox].",
    );
  }
  if (driver === "kubernetes" && settings.mounts.length > 0) {
    throw new UserError("A pod cannot have `mounts`. Put those files in the image or the workspace.");
  }
  if (settings.build) admitBuild(driver, policy);
  if (image) admitPin(image, driver, policy);
  requireUnderCeilings({ timeout_seconds: requested.timeout_seconds, ...settings.caps }, policy);
  return {
    reserve: settings.reserve,
    runtime: runtimeFor(settings, driver, policy),
    mounts: await Promise.all(settings.mounts.map((mount) => allowedMount(mount, policy))),
  };
}
