import type Docker from "dockerode";
import pRetry from "p-retry";
import type { Logger } from "pino";
import { type PeriodicTask, periodically } from "../async.ts";
import { LEASE_MS, Owner, RENEW_LEASE_EVERY_MS } from "../owner.ts";
import { type Engine, statusOf, ignoreNotFound } from "./engine.ts";
import { ContainerEvents } from "./events.ts";
import { forPodman } from "./podman.ts";

export const LABELS = {
  owner: "evalfarm.owner",
  leaseMs: "evalfarm.lease-ms",
  role: "evalfarm.role",
} as const;

const MAX_REMOVALS = 16;

type ResourceRole = "sandbox" | "verifier" | "relay" | "service" | "snapshot" | "filler" | "lease" | "shared";

/**
 * One owner's containers, volumes and networks. The lease starts when the newest of them was created, by the engine's clock.
 * Labels are immutable, so the lease is renewed by creating another empty volume.
 */
export class EngineResources {
  readonly owner = new Owner();
  readonly events: ContainerEvents;
  readonly #ownLabel = `${LABELS.owner}=${this.owner.id}`;
  readonly #api: Docker;
  readonly #isPodman: boolean;
  readonly #renewal: PeriodicTask;
  /** Containers that could not be removed when their work was done. */
  readonly #failedRemovals = new Set<string>();
  readonly #removals = new Set<Promise<unknown>>();
  #lease: string | undefined;
  #created = 0;

  constructor(engine: Engine, logger: Logger) {
    this.#api = engine.api;
    this.#isPodman = engine.isPodman;
    this.events = new ContainerEvents(engine, this.#ownLabel);
    this.#renewal = periodically(
      RENEW_LEASE_EVERY_MS,
      () => this.#renew(),
      (err) => logger.warn({ err }, "could not renew the lease in the Docker engine"),
    );
  }

  get hasFailedRemovals(): boolean {
    return this.#failedRemovals.size > 0;
  }

  labels(role: ResourceRole): Record<string, string> {
    return { [LABELS.owner]: this.owner.id, [LABELS.leaseMs]: String(LEASE_MS), [LABELS.role]: role };
  }

  async createVolume(role: ResourceRole, DriverOpts?: Record<string, string>): Promise<string> {
    const name = this.#newName(role);
    await this.#api.createVolume({ Name: name, DriverOpts, Labels: this.labels(role) });
    return name;
  }

  async createNetwork(spec: Omit<Docker.NetworkCreateOptions, "Name">): Promise<string> {
    const Name = this.#newName("shared");
    return (await this.#api.createNetwork({ ...spec, Name, Labels: this.labels("shared") })).id;
  }

  /** We choose the name, so that the container can be removed even if the engine's response is lost. */
  async createContainer(role: ResourceRole, spec: Docker.ContainerCreateOptions): Promise<string> {
    const name = this.#newName(role);
    // Without `_query` and `_body`, dockerode repeats the whole body, including the environment, in the URL.
    const body = this.#isPodman ? forPodman(spec) : spec;
    const call = { _query: { name }, _body: { ...body, Labels: this.labels(role) } };
    try {
      return (await this.#api.createContainer(call as Docker.ContainerCreateOptions)).id;
    } catch (error) {
      if (statusOf(error) === undefined) this.#failedRemovals.add(name);
      throw error;
    }
  }

  async removeContainer(id: string): Promise<void> {
    try {
      await removeContainer(this.#api, id);
      this.#failedRemovals.delete(id);
    } catch (error) {
      this.#failedRemovals.add(id);
      throw error;
    }
  }

  /**
   * Removes a stopped container, and waits only if removals are backing up. A failure is retried at the next lease
   * renewal.
   */
  async removeInBackground(id: string): Promise<void> {
    const removal = this.removeContainer(id)
      .catch(() => {})
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
    if (this.#removals.size > MAX_REMOVALS) await removal;
  }

  async release(): Promise<void> {
    this.events.close();
    await Promise.all([this.#renewal.stop(), ...this.#removals]);
    const { containers, volumes, networks } = await listLabelled(this.#api, this.#ownLabel);
    await Promise.all(containers.map(({ Id }) => removeContainer(this.#api, Id)));
    await Promise.all(volumes.map(({ Name }) => removeVolume(this.#api, Name)));
    await Promise.all(networks.map(({ Id }) => removeNetwork(this.#api, Id)));
  }

  async #renew(): Promise<void> {
    const previous = this.#lease;
    this.#lease = await this.createVolume("lease");
    if (previous) await removeVolume(this.#api, previous);
    for (const id of this.#failedRemovals) await this.removeContainer(id);
  }

  #newName(role: ResourceRole): string {
    return `evalfarm-${role}-${this.owner.id}-${(this.#created += 1)}`;
  }
}

export async function listLabelled(
  api: Docker,
  label: string,
): Promise<{
  containers: Docker.ContainerInfo[];
  volumes: Docker.VolumeInspectInfo[];
  networks: Docker.NetworkInspectInfo[];
}> {
  const filters = { label: [label] };
  const [containers, { Volumes }, networks] = await Promise.all([
    api.listContainers({ all: true, filters }),
    api.listVolumes({ filters }),
    api.listNetworks({ filters }),
  ]);
  return { containers, volumes: Volumes ?? [], networks };
}

/** Kills and removes a container. Resolves once it is gone, even if another process is the one removing it. */
export async function removeContainer(api: Docker, id: string): Promise<void> {
  await pRetry(() => api.getContainer(id).remove({ force: true, v: true }).catch(ignoreNotFound), {
    retries: Infinity,
    maxRetryTime: 30_000,
    minTimeout: 50,
    factor: 1,
    shouldRetry: ({ error }) => statusOf(error) === 409,
  });
}

export async function removeNetwork(api: Docker, id: string): Promise<void> {
  await api.getNetwork(id).remove().catch(ignoreNotFound);
}

export async function removeVolume(api: Docker, name: string): Promise<void> {
  await api.getVolume(name).remove().catch(ignoreNotFound);
}
