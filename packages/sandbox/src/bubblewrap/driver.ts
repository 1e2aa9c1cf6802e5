import { readFile } from "node:fs/promises";
import { HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import { messageOf, UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { type Driver, UnusableDriver } from "../driver.ts";
import {
  checkHostPin,
  findHostImage,
  hostFiles,
  type HostImage,
  SYSTEM_FOLDERS,
} from "../host/host-image.ts";
import { probeRequest } from "../probe-request.ts";
import type { GatewayLink } from "../sandbox.ts";
import { SharedWork } from "../shared-work.ts";
import { SnapshotCache } from "../snapshot-cache.ts";
import { FolderStore } from "./folders.ts";
import { Holdings } from "./holdings.ts";
import { findPrograms, type Programs } from "./programs.ts";
import { type Means, Runner } from "./runner.ts";
import { seccompFilter } from "./seccomp.ts";

/** Kernel settings that forbid user namespaces: the name, the value that forbids, and one that allows. */
const NAMESPACE_SETTINGS = [
  ["kernel.apparmor_restrict_unprivileged_userns", "1", "0"],
  ["kernel.unprivileged_userns_clone", "0", "1"],
  ["user.max_user_namespaces", "0", "15000"],
] as const;

const NESTING =
  "bubblewrap runs inside bubblewrap. AppArmor's bwrap-userns-restrict profile, the default from Ubuntu 25.04, forbids that";

/** @throws UnusableDriver */
export async function openBubblewrap(logger: Logger): Promise<Driver> {
  const programs = await findPrograms();
  const seccomp = seccompFilter();
  if (!seccomp) throw new UnusableDriver("bubblewrap", "the processor is not x86-64 or arm64", "Use Docker.");
  // First: a cgroup cannot be divided while it holds the children of an interpreter's shim.
  const holdings = new Holdings(logger);
  const found = new SharedWork<HostImage>();
  const host = (): Promise<HostImage> => found.get(HOST_IMAGE, findHostImage);
  // Begun now, since the interpreters take a while to answer. Whoever needs it hears of a failure.
  host().catch(() => {});
  const snapshots = new SnapshotCache(new FolderStore(holdings.folder), logger);
  const close = async (): Promise<void> => {
    await Promise.all([snapshots.close(), found.settled()]);
    await holdings.release();
  };

  const runner = await probe({ programs, seccomp, snapshots, logger, cgroups: holdings.cgroups })
    .catch((err: unknown) => {
      logger.debug({ err }, "bubblewrap failed its probe; trying without cgroups");
      return probe({ programs, seccomp, snapshots, logger, cgroups: [] });
    })
    .catch(async (error: unknown) => {
      await close();
      throw await explain(error, programs);
    });

  const wayOut = new SharedWork<void>();
  const provideImage = async (pin: ImagePin): Promise<HostImage> => {
    if (pin.kind === "named") throw needsDocker(`the image ${pin.name}`);
    const image = await host();
    checkHostPin(image, pin);
    return image;
  };
  return {
    name: "bubblewrap",
    description: `bubblewrap ${programs.version}`,
    capGaps: runner.fallbacks.gaps,
    async pinImage(name) {
      if (name !== HOST_IMAGE) throw needsDocker(`the image ${name}`);
      return (await host()).pin;
    },
    provideImage,
    builder: null,
    isUp: () => Promise.resolve(true),
    async run(request, signal) {
      if (request.runtime !== null) throw needsDocker(`the runtime ${request.runtime}`);
      if (request.gateway) await wayOut.get("", () => probeGateway(runner));
      return runner.run(await provideImage(request.image), request, signal);
    },
    reap: () => holdings.reap(),
    close: () => runner.close().finally(close),
  };
}

function needsDocker(what: string): UserError {
  return new UserError(
    `bubblewrap runs only this machine's own programs, and cannot use ${what}. ` +
      "Start Docker and pass --driver docker, or remove that setting.",
  );
}

/** Only a real sandbox shows that namespaces, the filter and the cgroups all work here. */
async function probe(means: Means): Promise<Runner> {
  const runner = new Runner(means);
  try {
    await runNothing(runner);
    return runner;
  } catch (error) {
    await runner.close();
    throw error;
  }
}

function probeGateway(runner: Runner): Promise<void> {
  return runNothing(runner, { accept: () => {}, waitedMs: () => 0 }).catch((error: unknown) => {
    const reason = `its sandboxes cannot be given the model gateway here (${messageOf(error)})`;
    throw new UnusableDriver("bubblewrap", reason, `For the gateway, ${NESTING}. Use Docker.`);
  });
}

async function runNothing(runner: Runner, gateway?: GatewayLink): Promise<void> {
  const pin: ImagePin = { kind: "host", python: null, node: null };
  const image = { ...hostFiles(SYSTEM_FOLDERS), pin, env: {} };
  const request = { ...probeRequest(pin, ["/bin/sh", "-c", ":"]), gateway };
  const { exitCode, stderr, ending } = await runner.run(image, request, new AbortController().signal);
  if (exitCode !== 0) throw new Error(stderr.toString().trim() || `sh ended as ${ending}`);
}

async function explain(error: unknown, { setpriv }: Programs): Promise<UnusableDriver> {
  for (const [name, forbids, allows] of NAMESPACE_SETTINGS) {
    const value = await readFile(`/proc/sys/${name.replace(".", "/")}`, "utf8").catch(() => "");
    if (value.trim() !== forbids) continue;
    const reason = `user namespaces are forbidden (${messageOf(error)})`;
    const asRoot =
      setpriv !== null && name.includes("apparmor") ? ` As root, ${NESTING}: run as another user.` : "";
    return new UnusableDriver("bubblewrap", reason, `Run \`sudo sysctl -w ${name}=${allows}\`.${asRoot}`);
  }
  return new UnusableDriver(
    "bubblewrap",
    `it cannot make a sandbox here (${messageOf(error)})`,
    "It needs user namespaces, which containers forbid by default: run evalfarm outside the container, or use Docker.",
  );
}
