import { hostname } from "node:os";
import type { Logger } from "pino";
import * as z from "zod";
import { type PeriodicTask, periodically } from "../async.ts";
import { LEASE_MS, type Owner, RENEW_LEASE_EVERY_MS } from "../owner.ts";
import { type KubernetesApi, ignoring } from "./api.ts";

export const OWNER_LABEL = "evalfarm.owner";

const leaseSchema = z.object({
  metadata: z.object({
    name: z.string(),
    uid: z.string(),
    resourceVersion: z.string(),
    labels: z.object({ [OWNER_LABEL]: z.string() }),
  }),
  spec: z.object({ renewTime: z.string(), leaseDurationSeconds: z.number() }),
});

/**
 * A worker's claim on its pods in one namespace. They cannot belong to the worker's own pod, which is in another, so
 * they belong to this Lease object, and the cluster deletes them with it.
 */
export class OwnerLease {
  readonly #cluster: KubernetesApi;
  readonly #namespace: string;
  readonly #owner: Owner;
  readonly #name: string;
  readonly #renewal: PeriodicTask;
  #uid = "";

  constructor(cluster: KubernetesApi, namespace: string, owner: Owner, logger: Logger) {
    this.#cluster = cluster;
    this.#namespace = namespace;
    this.#owner = owner;
    this.#name = `evalfarm-owner-${owner.id}`;
    this.#renewal = periodically(
      RENEW_LEASE_EVERY_MS,
      () => this.renew(),
      (err) => logger.warn({ err, namespace }, "could not renew the lease on this worker's pods"),
    );
  }

  /** The metadata that makes a pod ours. */
  get ownership(): object {
    const reference = {
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      name: this.#name,
      uid: this.#uid,
    };
    return { labels: { [OWNER_LABEL]: this.#owner.id }, ownerReferences: [reference] };
  }

  /** Creates the lease if it is missing, as it is after a long pause. */
  async renew(): Promise<void> {
    const body = {
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata: { name: this.#name, labels: { [OWNER_LABEL]: this.#owner.id } },
      spec: {
        holderIdentity: hostname(),
        leaseDurationSeconds: LEASE_MS / 1000,
        // The API takes only microseconds.
        renewTime: new Date(this.#cluster.now()).toISOString().replace("Z", "000Z"),
      },
    };
    const path = `${this.#collection}/${this.#name}?fieldManager=evalfarm&force=true`;
    const contentType = "application/apply-patch+yaml";
    const lease = await this.#cluster.call(path, { method: "PATCH", contentType, body });
    this.#uid = leaseSchema.parse(lease).metadata.uid;
  }

  /** Deletes the leases of owners that are gone, and counts the pods that go with them. */
  async reap(): Promise<number> {
    // Read before the listing, so that a pause of ours in between cannot age anyone's lease.
    const now = this.#cluster.now();
    let pods = 0;
    for (const item of await this.#list(`${this.#collection}?labelSelector=${OWNER_LABEL}`)) {
      const { metadata, spec } = leaseSchema.safeParse(item).data ?? {};
      if (!metadata || !spec) continue;
      const { name, resourceVersion, labels } = metadata;
      const hasExpired = Date.parse(spec.renewTime) + spec.leaseDurationSeconds * 1000 < now;
      if (!this.#owner.isGone(labels[OWNER_LABEL], hasExpired)) continue;
      const selector = `labelSelector=${OWNER_LABEL}%3D${labels[OWNER_LABEL]}`;
      const orphans = await this.#list(`/api/v1/namespaces/${this.#namespace}/pods?${selector}`);
      // A renewal since the listing makes this fail.
      const call = { method: "DELETE", body: { preconditions: { resourceVersion } } } as const;
      if (await this.#cluster.call(`${this.#collection}/${name}`, call).catch(ignoring(404, 409))) {
        pods += orphans.length;
      }
    }
    return pods;
  }

  async release(): Promise<void> {
    await this.#renewal.stop();
    await this.#cluster.call(`${this.#collection}/${this.#name}`, { method: "DELETE" }).catch(ignoring(404));
  }

  get #collection(): string {
    return `/apis/coordination.k8s.io/v1/namespaces/${this.#namespace}/leases`;
  }

  async #list(path: string): Promise<unknown[]> {
    return z.object({ items: z.array(z.unknown()) }).parse(await this.#cluster.call(path)).items;
  }
}
