import { BUILT_IMAGES, HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { abortable, PromiseCache } from "../async.ts";
import type { Driver, InitProcess } from "../driver.ts";
import { checkHostPin } from "../host/host-image.ts";
import { placeBinds } from "../launcher/masks.ts";
import type { GatewayLink } from "../sandbox.ts";
import type { WithTaskEnvironment } from "../task-environment.ts";
import { snapshotOf } from "../memory-snapshot.ts";
import { type AcquireSnapshot, SnapshotCache } from "../snapshot-cache.ts";
import { SYSTEM_FILES } from "../system.ts";
import { imageBuilder } from "./builder.ts";
import { capGapsOf } from "./cap-gaps.ts";
import { type ContainerPlan, mountsOf } from "./container-spec.ts";
import { connectEngine, statusOf } from "./engine.ts";
import { type EngineHost, prepareHost } from "./host.ts";
import { imageStore } from "./image-store.ts";
import { findImage, type Image, pullImage } from "./images.ts";
import { reapEngine } from "./reaper.ts";
import { ensureRelayImage, type RelayImage } from "./relay-image.ts";
import { type RelayOptions, type RelayWork, SpareRelays, withRelay } from "./relay.ts";
import { EngineResources, LABELS } from "./resources.ts";
import { runContainer } from "./run-container.ts";
import { type ComposePlan, withCompose } from "./task/compose.ts";
import { withTaskContainer } from "./task/environment.ts";
import { volumeStore } from "./volume-store.ts";

const NO_GATEWAY: Pick<GatewayLink, "accept"> = { accept: (connection) => connection.destroy() };

const SYSTEM_SNAPSHOT = snapshotOf(SYSTEM_FILES);
const PING_TIMEOUT_MS = 10_000;

type RootFiles = Pick<EngineHost, "image" | "binds">;

export async function openDocker(logger: Logger, timeoutMs?: number): Promise<Driver> {
  const engine = await connectEngine(timeoutMs);
  const { api } = engine;
  const resources = new EngineResources(api, logger);
  const snapshots = new SnapshotCache(volumeStore(engine, resources), logger);
  const cache = new PromiseCache();
  const closing = new AbortController();
  const spareRelays = new SpareRelays();
  let mayBeDown = false;

  function pull(name: string, signal: AbortSignal): Promise<Image> {
    logger.info({ image: name }, "pulling an image");
    return pullImage(engine, name, signal);
  }

  function hostImage(signal: AbortSignal): Promise<EngineHost> {
    const host = cache.get(HOST_IMAGE, () => prepareHost(engine, launchIn, closing.signal));
    return abortable(host, signal);
  }

  async function pinnedImage({ name, id, digest }: Extract<ImagePin, { kind: "named" }>): Promise<Image> {
    const byName = (): Promise<Image> => pull(name, closing.signal);
    const fetch = (): Promise<Image> => (digest ? pull(digest, closing.signal).catch(byName) : byName());
    // A built image is in no registry, and its name must not be looked up in one.
    const image = (await findImage(api, id)) ?? (name.startsWith(BUILT_IMAGES) ? null : await fetch());
    if (image?.id === id) return image;
    throw new UserError(
      `The run is pinned to ${id}, which this engine lacks, and ${name} is now another image. ` +
        "Copy the pinned one here with `docker save` and `docker load`, or start a new run. " +
        "Engines give an image the same id only if all or none of them use the containerd image store.",
    );
  }

  async function ensureImage(pin: ImagePin, signal: AbortSignal): Promise<RootFiles> {
    if (pin.kind === "named") {
      const image = cache.get(`image ${pin.id}`, () => pinnedImage(pin));
      return { image: await abortable(image, signal), binds: [] };
    }
    const host = await hostImage(signal);
    checkHostPin(host, pin);
    return host;
  }

  async function findHostsFile(acquire: AcquireSnapshot): Promise<string | null> {
    // Docker Desktop resolves a bind's source on the user's machine, not on the engine's.
    if (engine.info.OperatingSystem.includes("Docker Desktop")) return null;
    const { location } = await acquire(SYSTEM_SNAPSHOT);
    const volume = await cache.get(`volume ${location}`, () => api.getVolume(location).inspect());
    return `${volume.Mountpoint}/etc/hosts`;
  }

  function launchIn({ image, binds }: RootFiles, init: InitProcess, signal: AbortSignal): Promise<void> {
    return snapshots.use(signal, async (acquire) => {
      const { gateway, image: pin } = init.spec;
      const [layout, hostsFile] = await Promise.all([init.layout(binds, acquire), findHostsFile(acquire)]);
      const direct = pin.kind === "host" ? null : init.direct;
      const ownerLabels = { [LABELS.owner]: resources.owner.id };
      const run = (relay: ContainerPlan["relay"]): Promise<void> =>
        runContainer(engine, resources, { init, direct, image, layout, hostsFile, ownerLabels, relay });
      return gateway ? relayed(gateway, { hasHostsFile: hostsFile !== null }, signal, run) : run(null);
    });
  }

  async function relayed<Result>(
    gateway: Pick<GatewayLink, "accept">,
    { hasHostsFile, adapt }: Pick<RelayOptions, "hasHostsFile" | "adapt">,
    signal: AbortSignal,
    work: RelayWork<Result>,
    using = withRelay,
  ): Promise<Result> {
    const options = { engine, resources, hasHostsFile };
    const probe = (candidate: RelayImage): Promise<void> =>
      using({ image: candidate, ...options }, NO_GATEWAY, closing.signal, () => Promise.resolve());
    const relayImage = cache.get("relay", () => ensureRelayImage(engine, probe, closing.signal));
    return using({ image: await abortable(relayImage, signal), adapt, ...options }, gateway, signal, work);
  }

  const withTaskEnvironment: WithTaskEnvironment = (spec, signal, work) =>
    snapshots.use(signal, async (acquire) => {
      const { image } = await ensureImage(spec.image, signal);
      const layout = placeBinds([], spec.mounts, spec.masks);
      for (const [target, snapshot] of Object.entries(spec.context ?? {})) {
        layout.push({ kind: "snapshot", target, location: (await acquire(snapshot)).location });
      }
      const mounts = mountsOf({
        layout,
        hostsFile: null,
        ownerLabels: { [LABELS.owner]: resources.owner.id },
      });
      const plan = { engine, resources, spec, imageId: image.id, mounts, signal };
      const { compose, gateway } = spec;
      if (compose) {
        const imageIdOf = async (pin: ImagePin): Promise<string> => (await ensureImage(pin, signal)).image.id;
        const ownRelay: ComposePlan["relayed"] = gateway
          ? (adapt, run) => relayed(gateway, { hasHostsFile: true, adapt }, signal, run)
          : null;
        const withIdleContainer: ComposePlan["withIdleContainer"] = (adapt, run) =>
          relayed(NO_GATEWAY, { hasHostsFile: true, adapt }, signal, ({ id }) => run(id));
        return withCompose({ compose, imageIdOf, withIdleContainer, relayed: ownRelay, ...plan }, work);
      }
      const run = (relay: ContainerPlan["relay"]): ReturnType<typeof work> =>
        withTaskContainer({ networkOf: relay?.id ?? null, ...plan }, relay?.lost, work);
      return spec.gateway
        ? relayed(spec.gateway, { hasHostsFile: true }, signal, run, spareRelays.withRelay)
        : run(null);
    });

  return {
    description: `Docker ${engine.version}`,
    capGaps: capGapsOf(engine),
    builder: imageBuilder(engine, logger),
    imageStore: imageStore(api, (id) => cache.delete(`image ${id}`)),
    withTaskEnvironment,
    ensureImage,
    reap: () => reapEngine(api, resources.owner),
    async pinImage(name, signal) {
      if (name === HOST_IMAGE) return (await hostImage(signal)).pin;
      const { id, digests } = (await findImage(api, name)) ?? (await pull(name, signal));
      // Only in the repository that was named, since that is what the operator's policy allowed.
      const digest = digests.find((each) => each.startsWith(`${name.replace(/:[^/]*$/, "")}@`));
      return { kind: "named", name, id, ...(digest && { digest }) };
    },
    async isUp() {
      const signal = AbortSignal.timeout(PING_TIMEOUT_MS);
      // A new connection is the better test, but over SSH each one costs a login.
      const ping = mayBeDown ? engine.pingNewConnection(signal) : abortable(api.ping(), signal);
      mayBeDown = await ping.then(
        () => false,
        () => true,
      );
      return !mayBeDown;
    },
    async launch(init, signal) {
      try {
        await launchIn(await ensureImage(init.spec.image, signal), init, signal);
      } catch (error) {
        mayBeDown = true;
        // An image may have been pruned, so the next sandbox looks it up again.
        if (statusOf(error) === 404) cache.clear();
        throw error;
      }
    },
    async close() {
      closing.abort();
      await Promise.all([cache.settled(), snapshots.close(), spareRelays.close()]);
      await resources
        .release()
        .catch((err: unknown) => logger.warn({ err }, "could not clean up in the engine; a reaper will"));
      engine.disconnect();
    },
  };
}
