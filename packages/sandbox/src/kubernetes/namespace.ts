import { randomBytes } from "node:crypto";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import * as z from "zod";
import { NoRoomError } from "../driver.ts";
import { INTERNAL_TIMEOUT_MS } from "../launcher/supervisor.ts";
import { contentOf } from "../memory-snapshot.ts";
import type { Owner } from "../owner.ts";
import { tarOf } from "../tree-tar.ts";
import { type Address, ApiError, type KubernetesApi, ignoring } from "./api.ts";
import { OwnerLease } from "./lease.ts";
import { NetworkOpenError, OPEN_NETWORK_EXIT_CODE, probeProgram, requireDenyAll } from "./network-check.ts";
import { CONTAINERS, type PodPlan, START_ENTRY, podSpec } from "./pod-spec.ts";
import { type ContainerStatus, containerOf, createdContainer, schedulingProblem } from "./pod-state.ts";
import { Pod, REPORT_TIMEOUT_MS } from "./pod.ts";
import { startRelay } from "./relay.ts";
import type { TarStore } from "./snapshot-store.ts";

/** Long enough for an autoscaler to add a node. */
const SCHEDULE_TIMEOUT_MS = 240_000;
const PULL_TIMEOUT_MS = 1_200_000;
const RETRY_MS = 2000;
const OVER_QUOTA = /exceeded quota/;
/** The refusal lists only the resources that are short. If nothing uses one of them, the pod alone is over the quota. */
const OVER_WHOLE_QUOTA = /, used: \S*=0,/;
const NODES_FULL = /Insufficient |Too many pods/;

export interface PodServices {
  cluster: KubernetesApi;
  owner: Owner;
  snapshots: TarStore;
  /** An image with Node, sh and tar. */
  helperImage: string;
  probeTargets: readonly Address[];
  onOpenNetwork(error: NetworkOpenError): void;
  /** Whether any worker's sandbox is on a node. */
  isAnyRunning(): Promise<boolean>;
  logger: Logger;
}

export interface StartedPod {
  pod: Pod;
  /** The sandbox's container, as it was when it began to run. It may have ended already. */
  container: ContainerStatus;
  /** Throws if the relay has died, which may be why a command failed. */
  checkRelay(this: void): Promise<void>;
}

/** @throws UserError if its image cannot be pulled. */
export async function awaitContainer(pod: Pod, name: string): Promise<ContainerStatus> {
  const container = await pod.until((state) => createdContainer(state, name), PULL_TIMEOUT_MS);
  if (container) return container;
  const minutes = PULL_TIMEOUT_MS / 60_000;
  throw new Error(`The sandbox's pod did not start within ${minutes} minutes. See its namespace's events`);
}

/** One namespace, and this worker's pods in it. */
export class SandboxNamespace {
  readonly #name: string;
  readonly #services: PodServices;
  readonly #lease: OwnerLease;
  readonly #collection: string;
  readonly #removals = new Set<Promise<unknown>>();
  /** Pods that may exist, though nothing uses them. */
  readonly #strays = new Set<string>();

  constructor(name: string, services: PodServices) {
    this.#name = name;
    this.#services = services;
    this.#lease = new OwnerLease(services.cluster, name, services.owner, services.logger);
    this.#collection = `/api/v1/namespaces/${name}/pods`;
  }

  claim(): Promise<void> {
    return this.#lease.renew();
  }

  /**
   * Runs `work` with a new pod, which is then removed in the background. Nothing from the plan's image runs until the pod
   * has failed `probeTries` times in a row to reach the network.
   */
  async withPod<Result>(
    { probeTries = 1, ...plan }: PodPlan & { probeTries?: number },
    signal: AbortSignal,
    work: (started: StartedPod) => Promise<Result>,
  ): Promise<Result> {
    const { cluster, owner, helperImage, probeTargets } = this.#services;
    const name = `evalfarm-sandbox-${owner.id}-${randomBytes(4).toString("hex")}`;
    const spec = podSpec(plan, helperImage, probeProgram(probeTargets, probeTries));
    let pod: Pod | undefined;
    try {
      await requireDenyAll(cluster, this.#name);
      pod = new Pod(cluster, this.#collection, name, await this.#create(name, spec, signal), signal);
      await this.#setUp(pod, plan, signal);
      const container = await awaitContainer(pod, CONTAINERS.sandbox);
      let checkRelay = (): Promise<void> => Promise.resolve();
      if (plan.gateway) {
        await awaitContainer(pod, CONTAINERS.relay);
        checkRelay = await startRelay(pod, plan.gateway, signal);
      }
      return await work({ pod, container, checkRelay });
    } catch (error) {
      if (error instanceof NetworkOpenError) this.#services.onOpenNetwork(error);
      throw error;
    } finally {
      const removal = pod?.remove().catch(() => this.#strays.add(name));
      if (removal) this.#removals.add(removal);
      void removal?.then(() => this.#removals.delete(removal));
    }
  }

  async isAnyRunning(): Promise<boolean> {
    const query = new URLSearchParams({ fieldSelector: "spec.nodeName!=", limit: "1" });
    const list = await this.#services.cluster.call(`${this.#collection}?${query}`);
    return z.object({ items: z.array(z.unknown()) }).parse(list).items.length > 0;
  }

  async reap(): Promise<number> {
    for (const name of this.#strays) {
      await this.#services.cluster
        .call(`${this.#collection}/${name}`, { method: "DELETE" })
        .catch(ignoring(404));
      this.#strays.delete(name);
    }
    return this.#lease.reap();
  }

  async close(): Promise<void> {
    await Promise.all(this.#removals);
    await this.#lease.release();
  }

  /**
   * Waits while a quota is used up or the API server is busy. No request is aborted, since it might still take effect. Not
   * p-retry, which discards a try's result once the signal has aborted, and so would lose track of the pod.
   */
  async #create(name: string, spec: object, signal: AbortSignal): Promise<unknown> {
    const deadline = performance.now() + SCHEDULE_TIMEOUT_MS;
    for (;;) {
      signal.throwIfAborted();
      const body = { apiVersion: "v1", kind: "Pod", metadata: { name, ...this.#lease.ownership }, spec };
      try {
        const path = `${this.#collection}?fieldValidation=Strict`;
        return await this.#services.cluster.call(path, { method: "POST", body });
      } catch (error) {
        if (!(error instanceof ApiError) || error.status >= 500) {
          this.#strays.add(name);
          throw error;
        }
        const isFull = OVER_QUOTA.test(error.message) && !OVER_WHOLE_QUOTA.test(error.message);
        const isTransient = [409, 429].includes(error.status) || isFull;
        if (!isTransient) throw new UserError(`The cluster refused the sandbox's pod. ${error.message}`);
        if (performance.now() > deadline) throw isFull ? new NoRoomError(error.message) : error;
      }
      await sleep(RETRY_MS, undefined, { signal });
    }
  }

  async #setUp(pod: Pod, { layout, startScript = "" }: PodPlan, signal: AbortSignal): Promise<void> {
    await pod.until((state) => (schedulingProblem(state) ? undefined : true), SCHEDULE_TIMEOUT_MS);
    const problem = schedulingProblem(pod.state);
    if (problem) {
      const message = `No node took the sandbox's pod in ${SCHEDULE_TIMEOUT_MS / 1000} s: ${problem}`;
      // The scheduler says the same of a pod that is larger than every node. That shows once no other sandbox is left.
      const mayFit = NODES_FULL.test(problem) && (await this.#services.isAnyRunning());
      throw mayFit ? new NoRoomError(message) : new Error(message);
    }

    const { snapshots, helperImage } = this.#services;
    async function* files(): AsyncGenerator<Buffer> {
      const locations = layout.flatMap((each) => (each.kind === "snapshot" ? [each.location] : []));
      for (const location of new Set(locations)) yield* snapshots.entries(location);
      yield* tarOf({ "": contentOf({ [START_ENTRY]: startScript }) });
    }
    if ((await awaitContainer(pod, CONTAINERS.setUp)).state.running) {
      const stream = await pod.attach(CONTAINERS.setUp, []);
      const timer = setTimeout(() => stream.close(), INTERNAL_TIMEOUT_MS);
      // The container's own report says more about a failure.
      await pipeline(files, stream.stdin, { signal }).catch(() => stream.close());
      clearTimeout(timer);
    }
    const ended = (state: Pod["state"]): ContainerStatus["state"]["terminated"] =>
      containerOf(state, CONTAINERS.setUp)?.state.terminated;
    const { exitCode, message = "", reason = "" } = (await pod.until(ended, 2 * REPORT_TIMEOUT_MS)) ?? {};
    if (exitCode === OPEN_NETWORK_EXIT_CODE) {
      const fix = "Use a network plugin that enforces NetworkPolicy, such as Calico or Cilium.";
      throw new NetworkOpenError(this.#name, `a pod reached ${message.trim()}`, fix);
    }
    if (exitCode !== 0) {
      throw new Error(
        `The sandbox's pod could not be set up with ${helperImage}, which needs Node, sh and tar: ` +
          (message.trim() || reason || "it did not finish"),
      );
    }
  }
}
