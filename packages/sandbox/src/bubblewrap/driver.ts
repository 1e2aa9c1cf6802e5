import { readFile } from "node:fs/promises";
import { HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import { messageOf, UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { PromiseCache } from "../async.ts";
import { type Driver, type LaunchSandbox, noBubblewrap } from "../driver.ts";
import {
  checkHostPin,
  findHostImage,
  hostFiles,
  type HostImage,
  SYSTEM_FOLDERS,
} from "../host/host-image.ts";
import { runOneCommand } from "../launcher/session.ts";
import { processorOf } from "../native/executable.ts";
import { probeRequest } from "../probe-request.ts";
import type { GatewayLink } from "../sandbox.ts";
import { SnapshotCache } from "../snapshot-cache.ts";
import { folderStore } from "./folder-store.ts";
import type { Hierarchy } from "./hierarchies.ts";
import { HostResources } from "./resources.ts";
import { findPrograms, type Programs } from "./programs.ts";
import { type BwrapRunner, createRunner } from "./runner.ts";

/** Kernel settings that forbid user namespaces: the name, the value that forbids, and one that allows. */
const NAMESPACE_SETTINGS = [
  ["kernel.apparmor_restrict_unprivileged_userns", "1", "0"],
  ["kernel.unprivileged_userns_clone", "0", "1"],
  ["user.max_user_namespaces", "0", "15000"],
] as const;

const NESTING =
  "bubblewrap runs inside bubblewrap. AppArmor's bwrap-userns-restrict profile, the default from Ubuntu 25.04, forbids that";

/** @throws DriverUnavailableError */
export async function openBubblewrap(logger: Logger): Promise<Driver> {
  const programs = await findPrograms();
  const processor = processorOf(process.arch);
  if (!processor) throw noBubblewrap("the processor is not x86-64 or arm64", "Use Docker.");
  // This comes first, since a cgroup cannot delegate controllers while an interpreter's shim has children in it.
  const resources = new HostResources(logger);
  const cache = new PromiseCache();
  const host = (): Promise<HostImage> => cache.get(HOST_IMAGE, findHostImage);
  // Started early, since the interpreters are slow to answer. A failure reaches the first caller that needs the image.
  host().catch(() => {});
  const snapshots = new SnapshotCache(folderStore(resources.folder), logger);
  const close = async (): Promise<void> => {
    await Promise.all([snapshots.close(), cache.settled()]);
    await resources.release();
  };

  // Only a real sandbox shows that namespaces, the seccomp filter and the cgroups all work here.
  const probe = async (cgroups: readonly Hierarchy[]): Promise<BwrapRunner> => {
    const candidate = createRunner({ programs, processor, snapshots, logger }, cgroups);
    await runNoOp(candidate).catch(async (error: unknown) => {
      await candidate.close();
      throw error;
    });
    return candidate;
  };
  const runner = await probe(resources.cgroups)
    .catch((err: unknown) => {
      logger.debug({ err }, "bubblewrap failed its probe; trying without cgroups");
      return probe([]);
    })
    .catch(async (error: unknown) => {
      await close();
      throw await unavailableError(error, programs);
    });

  const ensureImage = async (pin: ImagePin): Promise<HostImage> => {
    if (pin.kind === "named") throw needsDocker(`the image ${pin.name}`);
    const image = await host();
    checkHostPin(image, pin);
    return image;
  };
  return {
    description: `bubblewrap ${programs.version}`,
    capGaps: runner.capGaps,
    async pinImage(name) {
      if (name !== HOST_IMAGE) throw needsDocker(`the image ${name}`);
      return (await host()).pin;
    },
    ensureImage,
    builder: null,
    isUp: () => Promise.resolve(true),
    async launch(init, signal) {
      const { runtime, gateway, image } = init.spec;
      if (runtime !== null) throw needsDocker(`the runtime ${runtime}`);
      if (gateway) await cache.get("gateway", () => probeGateway(runner));
      return runner.launch(await ensureImage(image), init, signal);
    },
    reap: () => resources.reap(),
    close: () => runner.close().finally(close),
  };
}

function needsDocker(what: string): UserError {
  return new UserError(
    `bubblewrap runs only this machine's own programs, and cannot use ${what}. ` +
      "Start Docker and pass --driver docker, or remove that setting.",
  );
}

function probeGateway(runner: BwrapRunner): Promise<void> {
  return runNoOp(runner, { accept: () => {}, waitedMs: () => 0 }).catch((error: unknown) => {
    const reason = `its sandboxes cannot be given the model gateway here (${messageOf(error)})`;
    throw noBubblewrap(reason, `For the gateway, ${NESTING}. Use Docker.`);
  });
}

async function runNoOp(runner: BwrapRunner, gateway?: GatewayLink): Promise<void> {
  const pin: ImagePin = { kind: "host", python: null, node: null };
  const image = { ...hostFiles(SYSTEM_FOLDERS), pin, env: {} };
  const request = { ...probeRequest(pin, ["/bin/sh", "-c", ":"]), gateway };
  const launch: LaunchSandbox = (init, signal) => runner.launch(image, init, signal);
  const { exitCode, stderr, ending } = await runOneCommand(launch, request, new AbortController().signal);
  if (exitCode !== 0) throw new Error(stderr.toString().trim() || `sh ended as ${ending}`);
}

async function unavailableError(error: unknown, { setpriv }: Programs): Promise<UserError> {
  for (const [name, forbids, allows] of NAMESPACE_SETTINGS) {
    const value = await readFile(`/proc/sys/${name.replace(".", "/")}`, "utf8").catch(() => "");
    if (value.trim() !== forbids) continue;
    const reason = `user namespaces are forbidden (${messageOf(error)})`;
    const asRoot =
      setpriv !== null && name.includes("apparmor") ? ` As root, ${NESTING}: run as another user.` : "";
    return noBubblewrap(reason, `Run \`sudo sysctl -w ${name}=${allows}\`.${asRoot}`);
  }
  return noBubblewrap(
    `it cannot make a sandbox here (${messageOf(error)})`,
    "It needs user namespaces, which containers forbid by default: run evalfarm outside the container, or use Docker.",
  );
}
