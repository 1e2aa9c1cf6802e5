// Runs a task's environment with the other services of its Compose file, on networks and volumes of its own.
import { MAIN_SERVICE } from "@evalfarm/protocol";
import type Docker from "dockerode";
import type { ComposeSpec, TaskEnvironment } from "../../task-environment.ts";
import { environmentIn } from "../../task/environment.ts";
import type { OwnRelay } from "../container-spec.ts";
import { removeVolume } from "../resources.ts";
import { volumeStore } from "../volume-store.ts";
import { DockerTaskContainer, type TaskContainerPlan } from "./container.ts";
import { addStartingFiles } from "./environment.ts";
import {
  type NetworkIds,
  type WithIdleContainer,
  joinOtherNetworks,
  onFirstNetwork,
  withPrivateNetworks,
} from "./networks.ts";
import { type VolumeSources, asService, asSidecar } from "./service-spec.ts";
import { type CreatedService, startServices } from "./start-services.ts";

type Adapt = NonNullable<TaskContainerPlan["adapt"]>;

export interface ComposePlan extends Omit<TaskContainerPlan, "networkOf"> {
  compose: ComposeSpec;
  withIdleContainer: WithIdleContainer;
  imageIdOf(pin: ComposeSpec["sidecars"][number]["image"]): Promise<string>;
  /** Runs `work` with a relay of its own, whose container `adapt` has changed. Null if there is no gateway. */
  relayed:
    | (<Result>(adapt: Adapt, work: (relay: OwnRelay | null) => Promise<Result>) => Promise<Result>)
    | null;
}

type Defer = (remove: () => Promise<void>) => void;

async function createVolumes(
  { engine, resources, compose, signal }: ComposePlan,
  defer: Defer,
): Promise<VolumeSources> {
  const sources = new Map<string, Pick<Docker.MountSettings, "Type" | "Source" | "VolumeOptions">>();
  for (const [key, seed] of Object.entries(compose.volumes)) {
    const name = await (seed
      ? volumeStore(engine, resources).fill(seed.content, signal)
      : resources.createVolume("shared"));
    defer(() => removeVolume(engine.api, name));
    if (seed?.kind !== "file") {
      // Like a bind mount, a copy hides what the image has at its place.
      const VolumeOptions = { NoCopy: seed !== null } as Docker.MountSettings["VolumeOptions"];
      sources.set(key, { Type: "volume", Source: name, VolumeOptions });
      continue;
    }
    // The engine would follow a link on the host.
    const [file, ...more] = seed.content.tree;
    if (file?.kind !== "file" || more.length > 0) throw new Error(`The task's ${key} is not one plain file`);
    const { Mountpoint } = await engine.api.getVolume(name).inspect();
    sources.set(key, { Type: "bind", Source: `${Mountpoint}/${file.path}` });
  }
  return sources;
}

async function withServices<Result>(
  plan: ComposePlan,
  { networks, volumes }: { networks: NetworkIds; volumes: VolumeSources },
  relay: OwnRelay | null,
  work: (environment: TaskEnvironment) => Promise<Result>,
): Promise<Result> {
  const { engine, compose, signal } = plan;
  const lost = new AbortController();
  relay?.lost.addEventListener("abort", () => lost.abort(relay.lost.reason));
  const created: CreatedService[] = [];
  const create = async (
    { name, service }: Omit<CreatedService, "container">,
    own: Partial<TaskContainerPlan>,
    first: Adapt,
  ): Promise<DockerTaskContainer> => {
    const { networkOf = null } = own;
    const adapt: Adapt = (base) => {
      const spec = asService(first(base), service, volumes);
      return networkOf === null ? onFirstNetwork(spec, service, networks) : spec;
    };
    const container = await DockerTaskContainer.create({ ...plan, ...own, networkOf, adapt, lost });
    created.push({ name, service, container });
    await joinOtherNetworks(engine, networkOf ?? container.api.id, service, networks);
    await addStartingFiles(container, name === MAIN_SERVICE ? plan.spec.copies : {});
    return container;
  };
  try {
    const main = await create(
      { name: MAIN_SERVICE, service: compose.main },
      { networkOf: relay?.id },
      (spec) => spec,
    );
    const sidecars = new Map<string, TaskEnvironment>();
    for (const sidecar of compose.sidecars) {
      const { name, service, image, caps, env, workdir } = sidecar;
      const own = {
        spec: { ...plan.spec, caps, env, workdir },
        imageId: await plan.imageIdOf(image),
        mounts: {},
      };
      sidecars.set(name, environmentIn(await create(sidecar, own, (spec) => asSidecar(spec, service))));
    }
    await startServices(created, compose.timeoutSeconds, signal);
    return await work({ ...environmentIn(main), sidecars });
  } finally {
    await Promise.all(created.map(({ container }) => container.remove()));
  }
}

/** Runs `work` once every service is up, and removes them all afterwards. */
export async function withCompose<Result>(
  plan: ComposePlan,
  work: (environment: TaskEnvironment) => Promise<Result>,
): Promise<Result> {
  const removals: (() => Promise<void>)[] = [];
  const defer: Defer = (remove) => void removals.push(remove);
  try {
    const { main, sidecars } = plan.compose;
    const names = [main, ...sidecars.map(({ service }) => service)].flatMap(({ networks }) =>
      Object.keys(networks),
    );
    const volumes = await createVolumes(plan, defer);
    return await withPrivateNetworks(plan, new Set(names), (networks) => {
      const run = (relay: OwnRelay | null): Promise<Result> =>
        withServices(plan, { networks, volumes }, relay, work);
      // The main container shares the relay's network, so the relay takes its place on the file's networks.
      return plan.relayed ? plan.relayed((spec) => onFirstNetwork(spec, main, networks), run) : run(null);
    });
  } finally {
    // Closing the driver removes whatever is left.
    await Promise.allSettled(removals.map((remove) => remove()));
  }
}
