import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_CAPS, HOST_IMAGE } from "@evalfarm/protocol";
import { MIB, messageOf, sum } from "@evalfarm/util";
import type { Logger } from "pino";
import * as z from "zod";
import { type Driver, DriverUnavailableError, UnsupportedError } from "../driver.ts";
import { Owner } from "../owner.ts";
import { PUBLISHED_RELAY_IMAGE } from "../relay/image.ts";
import type { CapGap } from "../sandbox-interface.ts";
import { SnapshotCache } from "../snapshot-cache.ts";
import { KubernetesApi, noKubernetes } from "./api.ts";
import { noHostImage, pinOf, referenceOf } from "./images.ts";
import { type PodServices, SandboxNamespace } from "./namespace.ts";
import { openProbeTargets } from "./network-check.ts";
import { type PodPlan, RESTRICTED } from "./pod-spec.ts";
import { runSandbox } from "./run-sandbox.ts";
import { runTask } from "./run-task.ts";
import { TarStore } from "./snapshot-store.ts";

const MIN_MINOR_VERSION = 30;
/** The first check of a namespace lasts long enough to see a network that opens late. */
const PROOF_TRIES = 6;
/** The pause between proofs, once a pod has found its network open. */
const REPROVE_MS = 10_000;
const NAMESPACE = /^[a-z0-9][a-z0-9-]{0,62}$/;

const CAP_GAPS: CapGap[] = [
  {
    cap: "pids",
    detail: "A pod cannot set its own limit on processes. Set podPidsLimit on the cluster's kubelets.",
  },
];

/** A pod that only starts. */
function emptyPod(image: string, runtime: string | null = null): PodPlan {
  const container = { command: ["/bin/sh", "-c", ":"], securityContext: RESTRICTED };
  return {
    image,
    container,
    layout: [],
    runtime,
    caps: { ...DEFAULT_CAPS, memory: 64 * MIB, cpus: 0.1 },
  };
}

function namespaceIn(variable: string): string | undefined {
  const name = process.env[variable] || undefined;
  if (name === undefined || NAMESPACE.test(name)) return name;
  throw noKubernetes(`${variable} is ${JSON.stringify(name)}`, "Set it to the name of a namespace.");
}

async function versionOf(cluster: KubernetesApi): Promise<string> {
  const { gitVersion } = z.object({ gitVersion: z.string() }).parse(await cluster.call("/version"));
  if (Number(gitVersion.split(".")[1]) >= MIN_MINOR_VERSION) return gitVersion;
  throw noKubernetes(
    `the cluster has version ${gitVersion}`,
    `Upgrade it to 1.${MIN_MINOR_VERSION} or later.`,
  );
}

/** Opens only once a pod in each namespace has shown that its network is closed. */
export async function openKubernetes(logger: Logger): Promise<Driver> {
  const cluster = await KubernetesApi.connect();
  try {
    return await openIn(cluster, logger);
  } catch (error) {
    cluster.close();
    if (error instanceof DriverUnavailableError) throw error;
    throw noKubernetes(
      messageOf(error).replace(/\.$/, ""),
      "k8s/ has the namespaces and the role that a worker needs.",
    );
  }
}

async function openIn(cluster: KubernetesApi, logger: Logger): Promise<Driver> {
  const sandboxName = namespaceIn("EVALFARM_SANDBOX_NAMESPACE") ?? "evalfarm-sandboxes";
  const taskName = namespaceIn("EVALFARM_TASK_NAMESPACE");
  const version = await versionOf(cluster);
  const probe = await openProbeTargets(cluster);
  const store = new TarStore();
  const snapshots = new SnapshotCache(store, logger);
  const closing = new AbortController();
  /** The evidence, while the network is open. */
  let openNetwork: string | undefined;
  let proving: Promise<unknown> | undefined;

  const services: PodServices = {
    cluster,
    logger,
    owner: new Owner(),
    snapshots: store,
    helperImage: process.env.EVALFARM_RELAY_IMAGE || PUBLISHED_RELAY_IMAGE,
    probeTargets: probe.targets,
    onOpenNetwork: ({ reason }) => (openNetwork = reason),
    isAnyRunning: async () =>
      (await Promise.all(namespaces.map((each) => each.isAnyRunning()))).includes(true),
  };
  const sandboxes = new SandboxNamespace(sandboxName, services);
  const tasks = taskName && (taskName === sandboxName ? sandboxes : new SandboxNamespace(taskName, services));
  const namespaces = [...new Set([sandboxes, tasks || sandboxes])];

  async function proveClosed(): Promise<void> {
    const plan = { probeTries: PROOF_TRIES, ...emptyPod(services.helperImage) };
    const proofs = namespaces.map(async (namespace) => {
      await namespace.claim();
      await namespace.withPod(plan, closing.signal, () => Promise.resolve());
    });
    for (const proof of await Promise.allSettled(proofs)) if (proof.status === "rejected") throw proof.reason;
    openNetwork = undefined;
  }

  async function close(): Promise<void> {
    closing.abort();
    await Promise.all([proving, snapshots.close()]);
    await Promise.all(namespaces.map((namespace) => namespace.close())).catch((err: unknown) =>
      logger.warn({ err }, "could not clean up in the cluster; a reaper will"),
    );
    await store.close();
    probe.close();
    cluster.close();
  }

  await proveClosed().catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return {
    description: `Kubernetes ${version}, with no network in ${[...new Set([sandboxName, taskName ?? sandboxName])].join(" or ")}`,
    capGaps: CAP_GAPS,
    builder: null,
    launch: (init, signal) =>
      snapshots.use(signal, (acquire) => runSandbox(sandboxes, init, acquire, signal)),
    async withTaskEnvironment(spec, signal, work) {
      if (tasks) return snapshots.use(signal, (acquire) => runTask(tasks, spec, acquire, signal, work));
      throw new UnsupportedError(
        "Agent tasks need a namespace of their own. Have the operator set EVALFARM_TASK_NAMESPACE.",
      );
    },
    async pinImage(name, signal, runtime) {
      if (name === HOST_IMAGE) throw noHostImage();
      // Only a node can resolve a name, since it has the registry's credentials.
      const { imageID } = await sandboxes.withPod(emptyPod(name, runtime), signal, ({ container }) =>
        Promise.resolve(container),
      );
      return pinOf(name, imageID);
    },
    // Each node pulls for itself.
    ensureImage: (pin) => Promise.resolve(pin).then(referenceOf),
    async isUp() {
      if (openNetwork && !closing.signal.aborted) {
        proving ??= proveClosed()
          .catch((err: unknown) => logger.error({ reason: messageOf(err) }, "taking no work"))
          .then(() => sleep(REPROVE_MS, undefined, { signal: closing.signal }).catch(() => {}))
          .finally(() => (proving = undefined));
      }
      return !openNetwork && cluster.call("/version").then(Boolean, () => false);
    },
    whyDown: () => openNetwork,
    reap: async () =>
      sum(await Promise.all(namespaces.map((namespace) => namespace.reap())), (count) => count),
    close,
  };
}
