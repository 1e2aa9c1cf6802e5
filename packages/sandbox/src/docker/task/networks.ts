import { randomInt } from "node:crypto";
import type { TaskService } from "@evalfarm/protocol";
import type Docker from "dockerode";
import pRetry from "p-retry";
import { type Engine, statusOf } from "../engine.ts";
import { type EngineResources, removeNetwork } from "../resources.ts";

/** The engine's id of each of a Compose file's networks. */
export type NetworkIds = ReadonlyMap<string, string>;

/** The engine's own pools hold only about 30 networks, so this draws a subnet. The host gets no route to it. */
function createNetwork(
  resources: EngineResources,
  Driver: string,
  Options: Record<string, string>,
): Promise<string> {
  const create = (): Promise<string> =>
    resources.createNetwork({
      Driver,
      Options,
      Internal: true,
      EnableIPv6: false,
      IPAM: { Driver: "default", Config: [{ Subnet: `10.${randomInt(128, 256)}.${randomInt(256)}.0/24` }] },
    });
  // The engine refuses a subnet that one of its networks has, with a status that depends on its version.
  return pRetry(create, {
    retries: 5,
    minTimeout: 0,
    shouldRetry: ({ error }) => statusOf(error) !== undefined,
  });
}

/** Starts an idle container of our own, whose settings `adapt` has changed, for as long as `work` takes. */
export type WithIdleContainer = <Result>(
  adapt: (spec: Docker.ContainerCreateOptions) => Docker.ContainerCreateOptions,
  work: (id: string) => Promise<Result>,
) => Promise<Result>;

/**
 * Runs `work` with networks that the host is not on. A bridge will not do, since the host accepts UDP from one even
 * with no address there. A macvlan delivers nothing to the host of its parent, so each is one on a bridge of its own.
 */
export async function withPrivateNetworks<Result>(
  {
    engine,
    resources,
    withIdleContainer,
  }: { engine: Engine; resources: EngineResources; withIdleContainer: WithIdleContainer },
  names: ReadonlySet<string>,
  work: (ids: NetworkIds) => Promise<Result>,
): Promise<Result> {
  const bridges: string[] = [];
  const ids = new Map<string, string>();
  try {
    for (const name of names) {
      const bridge = await createNetwork(resources, "bridge", {
        "com.docker.network.bridge.inhibit_ipv4": "true",
      });
      bridges.push(bridge);
      ids.set(name, await createNetwork(resources, "macvlan", { parent: `br-${bridge.slice(0, 12)}` }));
    }
    const [first, ...others] = bridges;
    if (first === undefined) return await work(ids);
    // A bridge with no port has no carrier, and then neither has its macvlan.
    return await withIdleContainer(
      (spec) => ({ ...spec, NetworkDisabled: false, HostConfig: { ...spec.HostConfig, NetworkMode: first } }),
      async (Container) => {
        for (const bridge of others) await engine.api.getNetwork(bridge).connect({ Container });
        return work(ids);
      },
    );
  } finally {
    // Closing the driver removes whatever is left.
    for (const id of [...ids.values(), ...bridges]) await removeNetwork(engine.api, id).catch(() => {});
  }
}

function endpointsOf({ networks }: TaskService, ids: NetworkIds): [id: string, Docker.EndpointSettings][] {
  return Object.entries(networks).map(([name, Aliases]) => [ids.get(name) ?? "none", { Aliases }]);
}

/** Puts a container on a service's first network, which is all that older engines allow at creation. */
export function onFirstNetwork(
  spec: Docker.ContainerCreateOptions,
  service: TaskService,
  ids: NetworkIds,
): Docker.ContainerCreateOptions {
  const [first] = endpointsOf(service, ids);
  return {
    ...spec,
    Hostname: service.hostname ?? spec.Hostname,
    NetworkDisabled: false,
    NetworkingConfig: { EndpointsConfig: Object.fromEntries(first ? [first] : []) },
    HostConfig: {
      ...spec.HostConfig,
      NetworkMode: first?.[0] ?? "none",
      // Otherwise an older engine sends unknown names to the host's resolver, which would be a way out.
      Dns: ["127.0.0.1"],
      DnsSearch: ["."],
    },
  };
}

export async function joinOtherNetworks(
  { api }: Engine,
  container: string,
  service: TaskService,
  ids: NetworkIds,
): Promise<void> {
  for (const [id, EndpointConfig] of endpointsOf(service, ids).slice(1)) {
    await api.getNetwork(id).connect({ Container: container, EndpointConfig });
  }
}
