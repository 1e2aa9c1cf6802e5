// A pod always has a network interface, and only the cluster can close it. So the driver checks two things for every pod:
// that its namespace's policies allow nothing, and that the network plugin enforces them.
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import * as z from "zod";
import { DriverUnavailableError } from "../driver.ts";
import { type Address, type KubernetesApi, REQUEST_TIMEOUT_MS } from "./api.ts";

/** How long a connection attempt must go unanswered. */
const TRY_MS = 500;
/** Some network plugins apply a policy a moment after the pod starts. */
const PATIENCE_MS = 15_000;
export const OPEN_NETWORK_EXIT_CODE = 78;

export class NetworkOpenError extends DriverUnavailableError {
  constructor(namespace: string, evidence: string, fix: string) {
    super("Kubernetes", `the network of the namespace ${namespace} is not closed: ${evidence}`, fix);
  }
}

/** A Node program that ends once it has failed to reach every target `tries` times in a row. */
export function probeProgram(targets: readonly Address[], tries: number): string {
  return `const { connect } = require("node:net"), { setTimeout: sleep, setImmediate: poll } = require("node:timers/promises");
async function reached({ host, port }) {
  let isReached = false;
  const socket = connect(port, host, () => (isReached = true)).on("error", () => {});
  await sleep(${TRY_MS}).then(poll);
  socket.destroy();
  return isReached ? [host + ":" + port] : [];
}
(async () => {
  for (let failures = 0; failures < ${tries}; ) {
    const open = (await Promise.all(${JSON.stringify(targets)}.map(reached))).flat();
    failures = open.length > 0 ? 0 : failures + 1;
    if (failures > 0 || performance.now() < ${PATIENCE_MS}) continue;
    console.error(open.join(" and "));
    process.exit(${OPEN_NETWORK_EXIT_CODE});
  }
})();`;
}

/** What a pod must fail to reach: the API server, and a listener on this worker's own address. */
export async function openProbeTargets(
  cluster: KubernetesApi,
): Promise<{ targets: Address[]; close(): void }> {
  const socket = connect(cluster.address);
  const host = await once(socket, "connect", { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) })
    .then(() => socket.localAddress ?? "")
    .finally(() => socket.destroy());
  const listener = createServer((connection) => connection.destroy()).unref();
  await once(listener.listen(0, host), "listening");
  const { port } = listener.address() as AddressInfo;
  return { targets: [{ host, port }, cluster.address], close: () => void listener.close() };
}

const rules = z.array(z.unknown()).default([]);
const policiesSchema = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ name: z.string() }),
      spec: z.object({
        podSelector: z.record(z.string(), z.unknown()).default({}),
        policyTypes: z.array(z.string()),
        ingress: rules,
        egress: rules,
      }),
    }),
  ),
});

/** Policies add up, and the probe would not notice one that opens only some other address, such as DNS. */
export async function requireDenyAll(cluster: KubernetesApi, namespace: string): Promise<void> {
  const path = `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies`;
  const { items } = policiesSchema.parse(await cluster.call(path));
  const opening = items.find(({ spec }) => spec.ingress.length + spec.egress.length > 0);
  if (opening) {
    const evidence = `its NetworkPolicy ${opening.metadata.name} allows traffic`;
    throw new NetworkOpenError(namespace, evidence, "Delete that policy: sandboxes need no network.");
  }
  const general = items.filter(({ spec }) => Object.keys(spec.podSelector).length === 0);
  const denied = new Set(general.flatMap(({ spec }) => spec.policyTypes));
  if (!denied.has("Ingress") || !denied.has("Egress")) {
    const evidence = "no NetworkPolicy denies all ingress and egress";
    throw new NetworkOpenError(namespace, evidence, "Add the one in k8s/sandboxes.yaml.");
  }
}
