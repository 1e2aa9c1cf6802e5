import { KIB, MIB, UserError } from "@evalfarm/util";
import type { Placement } from "../driver.ts";
import type { EnvironmentSpec, GatewayLink } from "../sandbox.ts";
import { HOSTNAME, SANDBOX_USER, SYSTEM_ETC } from "../system.ts";

/** `setUp` runs first and alone: it receives the files, and waits until the network is closed. */
export const CONTAINERS = { setUp: "set-up", sandbox: "sandbox", relay: "relay" } as const;

export const START_SCRIPT = `${SYSTEM_ETC}/start`;
/** The last file that `setUp` receives, relative to its volume. */
export const START_ENTRY = "etc/start";

const PAGE_BYTES = 4 * KIB;
/** What a sandbox requests unless the run reserves cores. A worker with Docker has two slots a core. */
const DEFAULT_CPU_REQUEST = 0.5;
const HELPER_RESOURCES = {
  requests: { cpu: "10m", memory: `${64 * MIB}` },
  limits: { cpu: "1", memory: `${512 * MIB}` },
};

/** Meets the `restricted` Pod Security level. */
export const RESTRICTED = {
  runAsNonRoot: true,
  runAsUser: SANDBOX_USER,
  runAsGroup: SANDBOX_USER,
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
};

export interface PodPlan extends Pick<EnvironmentSpec, "caps" | "reserve" | "runtime"> {
  /** A name or a reference by digest. */
  image: string;
  layout: readonly Placement[];
  /** The content of `START_SCRIPT`. It travels with the files, so that no command or variable is in the cluster's records. */
  startScript?: string;
  gateway?: Pick<GatewayLink, "accept"> | undefined;
  /** The fields of the sandbox's container that say what it runs, and as whom. */
  container: object;
  /** A limit on what the pod keeps on its node's disk. */
  diskBytes?: number;
}

/** Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`. */
export function literal(text: string): string {
  return text.replaceAll("$", "$$$$");
}

function resourcesOf({ caps, reserve, diskBytes }: PodPlan): object {
  const millis = (cpus: number): string => `${Math.round(Math.min(cpus, caps.cpus) * 1000)}m`;
  // With all of its memory requested, a sandbox is killed for its own use and not for its node's.
  const memory = Math.min(reserve?.memory ?? Infinity, caps.memory);
  const disk = (bytes: number): object =>
    diskBytes === undefined ? {} : { "ephemeral-storage": `${bytes}` };
  return {
    requests: { cpu: millis(reserve?.cpus ?? DEFAULT_CPU_REQUEST), memory: `${memory}`, ...disk(0) },
    limits: { cpu: millis(caps.cpus), memory: `${caps.memory}`, ...disk(diskBytes ?? 0) },
  };
}

interface PodMount {
  name: string;
  subPath: string;
  mountPath: string;
  readOnly?: boolean;
  /** Set for a tmpfs of its own. */
  bytes?: number;
}

/** A volume's own root belongs to root, so each mount is a folder in one, which `setUp` makes as the sandbox's user. */
function mountOf(placement: Placement, index: number): PodMount {
  const mountPath = placement.target;
  if (placement.kind === "scratch") {
    // A tmpfs holds whole pages, and the kubelet evicts a pod whose volume holds more than its limit.
    const bytes = Math.ceil(placement.bytes / PAGE_BYTES) * PAGE_BYTES;
    return { name: `scratch-${index}`, subPath: "folder", mountPath, bytes };
  }
  if (placement.kind === "snapshot") {
    return { name: "files", subPath: placement.location, mountPath, readOnly: true };
  }
  throw new UserError(
    `A pod cannot mount a worker's files at ${mountPath}. Put them in the image or the workspace, and remove \`mounts\`.`,
  );
}

/** The kubelet gives every container a file that anyone may write, with no cap. This path puts it out of reach. */
const TERMINATION_LOG = "locked/termination-log";

function setUpScript(mounts: readonly PodMount[]): string {
  return `umask 022; cd /volumes
node -e "$1" </dev/null &
mkdir -p ${mounts.map(({ name, subPath }) => `${name}/${subPath}`).join(" ")} files/etc/locked &&
  : >files/etc/${TERMINATION_LOG} && chmod 0 files/etc/locked &&
  tar -xmf - -C files && [ -e files/${START_ENTRY} ] || { echo "its files did not arrive" >&2; exit 1; }
wait $!`;
}

/** @param probe the program that waits until the network is closed. */
export function podSpec(plan: PodPlan, helperImage: string, probe: string): object {
  const own: PodMount = { name: "files", subPath: "etc", mountPath: SYSTEM_ETC, readOnly: true };
  const mounts = [own, ...plan.layout.map(mountOf)];
  const volumes = [
    { name: "files", emptyDir: {} },
    ...mounts.flatMap(({ name, bytes }) =>
      bytes === undefined ? [] : [{ name, emptyDir: { medium: "Memory", sizeLimit: `${bytes}` } }],
    ),
  ];
  const helper = (name: string, script: string, ...args: string[]): object => ({
    name,
    image: helperImage,
    imagePullPolicy: "IfNotPresent",
    command: ["/bin/sh", "-c", script, "sh", ...args].map(literal),
    resources: HELPER_RESOURCES,
    securityContext: RESTRICTED,
    terminationMessagePolicy: "FallbackToLogsOnError",
  });
  const setUp = {
    ...helper(CONTAINERS.setUp, setUpScript(mounts), probe),
    stdin: true,
    stdinOnce: true,
    volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/volumes/${name}` })),
  };
  const sandbox = {
    name: CONTAINERS.sandbox,
    image: plan.image,
    imagePullPolicy: "IfNotPresent",
    resources: resourcesOf(plan),
    volumeMounts: mounts.map(({ bytes: _, ...mount }) => mount),
    terminationMessagePath: `${SYSTEM_ETC}/${TERMINATION_LOG}`,
    ...plan.container,
  };
  // The relay itself is started with exec, whose output, unlike a container's, is not logged.
  const relay = helper(CONTAINERS.relay, "trap exit TERM; sleep 2000000000 & wait");
  return {
    restartPolicy: "Never",
    // With 0, the pod would leave the API before its processes are gone.
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    hostname: HOSTNAME,
    // A lookup then fails at once, where a query to the cluster's DNS would time out.
    dnsPolicy: "None",
    dnsConfig: { nameservers: ["127.0.0.1"] },
    runtimeClassName: plan.runtime ?? undefined,
    securityContext: { seccompProfile: { type: "RuntimeDefault" } },
    volumes,
    initContainers: [setUp],
    containers: plan.gateway ? [sandbox, relay] : [sandbox],
  };
}
