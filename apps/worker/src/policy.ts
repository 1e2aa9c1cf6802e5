import { realpath } from "node:fs/promises";
import {
  BUILT_IMAGES,
  type Ceilings,
  type DriverName,
  HOST_IMAGE,
  type Mount,
  type Needs,
  type SandboxSettings,
} from "@evalfarm/protocol";
import { formatBytes, globMatcher, UserError } from "@evalfarm/util";
import { builtName } from "./built-images.ts";

type Asked = Pick<Needs, "sandbox" | "image" | "timeout_seconds">;

const IN_BYTES: ReadonlySet<string> = new Set(["memory", "disk", "output_limit"]);

/** What the worker's operator lets a submitted config ask for. */
export interface Policy {
  /** For a run that names none. */
  defaultImage: string | null;
  /** Globs over the names of the others. */
  images: readonly string[];
  /** Whether a sandbox may see this machine's `/usr` and interpreters. */
  hostImage: boolean;
  /** Whether a run may have an image built, which runs its commands as root and with the network. */
  builds: boolean;
  /** Real paths of the folders that may be mounted, whole or in part. */
  mountRoots: readonly string[];
  runtimes: readonly string[] | "any";
  /** For a run that chooses none. */
  runtime: string | null;
  ceilings: Ceilings;
}

async function allowedMount(mount: Mount, policy: Policy): Promise<Mount> {
  // Resolved, so that neither a link nor `..` leads out of an allowed folder.
  const source = await realpath(mount.source).catch(() => null);
  if (
    source !== null &&
    policy.mountRoots.some((root) => root === "/" || `${source}/`.startsWith(`${root}/`))
  ) {
    return { ...mount, source };
  }
  throw new UserError(
    `The worker does not offer ${mount.source} as a mount. Create it there, and start the worker with --allow-mount for it.`,
  );
}

function requireUnderCeilings({ sandbox, timeout_seconds }: Asked, { ceilings }: Policy): void {
  for (const [name, asked] of Object.entries({ timeout_seconds, ...sandbox.caps })) {
    const most = ceilings[name as keyof Ceilings] ?? Infinity;
    if (asked <= most) continue;
    const [wanted, allowed] = [asked, most].map(IN_BYTES.has(name) ? formatBytes : String);
    throw new UserError(
      `The run has ${name} = ${wanted}, and the worker allows at most ${allowed}. Set it lower in the config.`,
    );
  }
}

function runtimeFor({ runtime }: SandboxSettings, driver: DriverName, policy: Policy): string | null {
  if (runtime === null || runtime === policy.runtime) return policy.runtime;
  if (driver !== "docker") {
    throw new UserError(
      `runtime = "${runtime}" needs the Docker driver. Start an engine, or remove that key.`,
    );
  }
  if (policy.runtimes === "any" || policy.runtimes.includes(runtime)) return runtime;
  throw new UserError(
    `The worker does not offer runtime = "${runtime}". Remove that key, or start the worker with --allow-runtime for it.`,
  );
}

/** @throws UserError where the operator does not allow an image of this name. */
export function admitImage(name: string, policy: Policy): void {
  if (name === policy.defaultImage) return;
  if (name.includes(BUILT_IMAGES)) {
    throw new UserError(`${name} was built for a run. Name its dockerfile or requirements in its place.`);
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

function admitBuild(driver: DriverName, policy: Policy): void {
  if (driver !== "docker") {
    throw new UserError(
      "dockerfile and requirements need the Docker driver. Start an engine, or use a venv on PATH.",
    );
  }
  if (!policy.builds) {
    throw new UserError(
      "The worker does not build images. Name one in [sandbox], or have its operator set builds = true.",
    );
  }
}

/**
 * Returns the mounts and the runtime to use.
 * @throws UserError where this worker may not give the sandbox that is asked for.
 */
export async function admit(
  needs: Asked,
  driver: DriverName,
  policy: Policy,
): Promise<Pick<SandboxSettings, "mounts" | "runtime">> {
  const { sandbox: settings, image } = needs;
  if (settings.driver !== "auto" && settings.driver !== driver) {
    throw new UserError(
      `The run asks for the ${settings.driver} driver, and the worker has ${driver}. Change driver, or the worker's --driver.`,
    );
  }
  if (settings.build) admitBuild(driver, policy);
  const name = image?.kind === "host" ? HOST_IMAGE : image?.name;
  if (name !== undefined && !(settings.build && name === builtName(settings.build))) admitImage(name, policy);
  requireUnderCeilings(needs, policy);
  return {
    runtime: runtimeFor(settings, driver, policy),
    mounts: await Promise.all(settings.mounts.map((mount) => allowedMount(mount, policy))),
  };
}
