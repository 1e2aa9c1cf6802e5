import { posix } from "node:path";
import type { Caps } from "@evalfarm/protocol";
import type Docker from "dockerode";
import type { DirectCommand, InitProcess, Placement } from "../driver.ts";
import { SANDBOX_PATHS } from "../sandbox.ts";
import { GATEWAY_FOLDER, HOSTNAME, SANDBOX_USER, SYSTEM_BIN, variablesOf } from "../system.ts";
import type { Engine } from "./engine.ts";
import type { Image } from "./images.ts";
import { CONFINE, podmanSetUp } from "./podman.ts";
import { LISTEN } from "./shared-relay-program.ts";

/** A relay container whose network another shares, and a signal that aborts if the relay dies. */
export interface OwnRelay {
  kind: "own";
  id: string;
  lost: AbortSignal;
}

/** One sandbox's way to the shared relay. */
export interface HandOver {
  kind: "shared";
  /** To mount at `GATEWAY_FOLDER`. */
  volume: string;
  /** Where `LISTEN` must start. */
  folder: string;
  lost: AbortSignal;
}

/** What a container gets from volumes, which a user may prune at any time. */
export interface VolumePlan {
  layout: readonly Placement[];
  /** The path of an /etc/hosts on the engine's disk. With it, the engine can skip its slow network set-up. */
  hostsFile: string | null;
  /** On Podman, the volume that has `CONFINE`. */
  confiner: string | null;
}

export interface ContainerPlan extends VolumePlan {
  init: InitProcess;
  /** The command to run under Docker's init, or null to run the launcher. */
  direct: DirectCommand | null;
  image: Image;
  relay: OwnRelay | HandOver | null;
}

/**
 * Docker would mount a new, empty volume in place of a missing one. It reads these options only to create that volume,
 * and refuses the container because it does not know them.
 */
const MUST_EXIST = { Name: "local", Options: { "evalfarm-volume-was-removed": "" } };

/** Some versions of Docker Desktop turn seccomp off by default. An operator's custom profile is left alone. */
export function withSeccomp({ info }: Pick<Engine, "info">, options: readonly string[]): string[] {
  const isUnfiltered = info.SecurityOptions?.includes("name=seccomp,profile=unconfined");
  return [...options, ...(isUnfiltered ? ["seccomp=builtin"] : [])];
}

/** Adds the security settings of every container but a task's, whatever its image asks for. */
export function hardened(
  engine: Pick<Engine, "info">,
  spec: Docker.ContainerCreateOptions,
): Docker.ContainerCreateOptions {
  return {
    ...spec,
    User: `${SANDBOX_USER}:${SANDBOX_USER}`,
    Hostname: HOSTNAME,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      ...spec.HostConfig,
      NetworkMode: "none",
      IpcMode: "none",
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      SecurityOpt: withSeccomp(engine, ["no-new-privileges"]),
      Ulimits: [{ Name: "core", Soft: 0, Hard: 0 }],
      LogConfig: { Type: "none", Config: {} },
    },
  };
}

/** Owned by the user, because runc may give a tmpfs the mode of the folder that it covers. */
export function scratchOptions(bytes: number): string {
  return `rw,exec,nosuid,nodev,size=${bytes},mode=755,uid=${SANDBOX_USER},gid=${SANDBOX_USER}`;
}

export function hasStdin({ direct }: ContainerPlan): boolean {
  return !direct || direct.stdin.length > 0;
}

export function containerSpec(plan: ContainerPlan, engine: Engine): Docker.ContainerCreateOptions {
  const { init, direct, image, hostsFile, confiner, relay } = plan;
  const handOver = relay?.kind === "shared" ? relay : null;
  const volumes = Object.entries({ [SYSTEM_BIN]: confiner, [GATEWAY_FOLDER]: handOver?.volume }).flatMap(
    ([target, location]): Placement[] => (location ? [{ kind: "snapshot", target, location }] : []),
  );
  const env = variablesOf(init.spec, image.env);
  const launcher = confiner ? [CONFINE, ...init.argv(podmanSetUp(env))] : init.argv();
  const spec = hardened(engine, {
    Image: image.id,
    Entrypoint: direct ? [...direct.command] : [...(handOver ? [LISTEN] : []), ...launcher],
    // A name with no value unsets what the engine would add.
    Env: ["HOSTNAME" in env ? [] : ["HOSTNAME"], Object.entries(env).map((pair) => pair.join("="))].flat(),
    WorkingDir: handOver?.folder ?? SANDBOX_PATHS.workspace,
    OpenStdin: hasStdin(plan),
    StdinOnce: hasStdin(plan),
    NetworkDisabled: hostsFile !== null,
    HostConfig: {
      Init: direct !== null,
      Runtime: init.spec.runtime ?? undefined,
      ...resourcesOf(init.spec.caps, engine),
      ...mountsOf({ ...plan, layout: withVolumesCovered({ ...plan, layout: [...plan.layout, ...volumes] }) }),
    },
  });
  if (relay?.kind !== "own") return spec;
  // The engine rejects a host name for a container that shares another's network.
  const HostConfig = { ...spec.HostConfig, NetworkMode: `container:${relay.id}` };
  return { ...spec, Hostname: undefined, NetworkDisabled: false, HostConfig };
}

export function resourcesOf(caps: Caps, { info }: Engine): Docker.HostConfig {
  return {
    Memory: caps.memory,
    MemorySwap: caps.memory,
    // The engine refuses more CPUs than it has, and any number where it cannot enforce one.
    NanoCpus: info.CpuCfsQuota ? Math.round(Math.min(caps.cpus, info.NCPU) * 1e9) : undefined,
    // One extra process for the launcher, or Docker's init.
    PidsLimit: caps.pids + 1,
  };
}

export function mountsOf(plan: Pick<VolumePlan, "layout" | "hostsFile">): Docker.HostConfig {
  const tmpfs: Record<string, string> = {};
  const mounts: Docker.MountSettings[] = [];
  const bind = (Source: string, Target: string): void => {
    // An engine before 25, a kernel before 5.12 or another runtime would silently leave the mounts beneath it writable.
    const BindOptions = { NonRecursive: true };
    const mount = { Type: "bind", Source, Target, ReadOnly: true, BindOptions };
    mounts.push(mount as unknown as Docker.MountSettings);
  };
  const VolumeOptions = { NoCopy: true, Labels: {}, DriverConfig: MUST_EXIST };
  for (const placement of plan.layout) {
    const { target } = placement;
    if (placement.kind === "scratch") tmpfs[target] = scratchOptions(placement.bytes);
    else if (placement.kind === "hidden_folder") tmpfs[target] = "ro,size=4k,mode=755";
    else if (placement.kind === "hidden_file") bind("/dev/null", target);
    else if (placement.kind === "bind") bind(placement.source, target);
    else {
      const Source = placement.location;
      mounts.push({ Type: "volume", Source, Target: target, ReadOnly: true, VolumeOptions });
    }
  }
  if (plan.hostsFile !== null) bind(plan.hostsFile, "/etc/hosts");
  return { Tmpfs: tmpfs, Mounts: mounts };
}

/** Left uncovered, each VOLUME of the image would be a writable disk with no cap. */
function withVolumesCovered({ layout, image, init }: ContainerPlan): Placement[] {
  const uncovered = image.volumes
    .map((path) => posix.resolve("/", path))
    .filter((volume) => !layout.some(({ target }) => target === volume));
  return [
    ...layout,
    ...uncovered.map((target) => ({ kind: "scratch", target, bytes: init.spec.caps.disk }) as const),
  ];
}
