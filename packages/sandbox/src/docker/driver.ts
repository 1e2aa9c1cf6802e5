import { BUILT_IMAGES, HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { abortable, PromiseCache } from "../async.ts";
import type { Driver, InitProcess, LaunchSandbox } from "../driver.ts";
import { checkHostPin } from "../host/host-image.ts";
import { placeBinds } from "../launcher/masks.ts";
import { runOneCommand } from "../launcher/session.ts";
import { probeRequest } from "../probe-request.ts";
import type { WithTaskEnvironment } from "../task-environment.ts";
import { snapshotOf } from "../memory-snapshot.ts";
import { type AcquireSnapshot, SnapshotCache } from "../snapshot-cache.ts";
import { SYSTEM_FILES } from "../system.ts";
import { imageBuilder } from "./builder.ts";
import { capGapsOf } from "./cap-gaps.ts";
import { type ContainerPlan, mountsOf, type OwnRelay, type VolumePlan } from "./container-spec.ts";
import { connectEngine, statusOf } from "./engine.ts";
import { type EngineHost, prepareHost } from "./host.ts";
import { imageStore } from "./image-store.ts";
import { findImage, type Image, pullImage } from "./images.ts";
import { machineOf } from "./machine.ts";
import { confineSnapshot } from "./podman.ts";
import { reapEngine } from "./reaper.ts";
import { NO_GATEWAY, Relays } from "./relays.ts";
import { EngineResources } from "./resources.ts";
import { runContainer } from "./run-container.ts";
import { type ComposePlan, withCompose } from "./task/compose.ts";
import { withTaskContainer } from "./task/environment.ts";
import { volumeStore } from "./volume-store.ts";

const SYSTEM_SNAPSHOT = snapshotOf(SYSTEM_FILES);
const PING_TIMEOUT_MS = 10_000;

type RootFiles = Pick<EngineHost, "image" | "binds">;

export async function openDocker(logger: Logger, timeoutMs?: number): Promise<Driver> {
  const engine = await connectEngine(timeoutMs);
  const { api } = engine;
  const confine = engine.isPodman ? confineSnapshot(engine.processor) : null;
  const resources = new EngineResources(engine, logger);
  const snapshots = new SnapshotCache(volumeStore(engine, resources), logger);
  const cache = new PromiseCache();
  const closing = new AbortController();
  const relays = new Relays(engine, resources, cache, closing.signal);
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
    const image =
      (await findImage(api, id)) ??
      (digest?.endsWith(id) ? await findImage(api, digest) : null) ??
      (name.startsWith(BUILT_IMAGES) ? null : await fetch());
    // A pod's pin has the manifest's digest as its id, which the classic image store lists only among the digests.
    if (image && (image.id === id || image.digests.some((each) => each.endsWith(`@${id}`)))) return image;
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

  async function launchIn(root: RootFiles, init: InitProcess, signal: AbortSignal): Promise<void> {
    const { gateway, runtime, image } = init.spec;
    // Another runtime may have a kernel of its own, whose sockets cannot leave it.
    const handsOver = gateway && runtime === null && (await abortable(canHandOver(root, image), signal));
    return launchWith(handsOver ? "shared" : "own", root, init, signal);
  }

  /** Only a trial shows it: the image may have no shell, and SELinux may keep containers from each other's sockets. */
  function canHandOver(root: RootFiles, pin: ImagePin): Promise<boolean> {
    const request = { gateway: NO_GATEWAY, ...probeRequest(pin, ["/bin/sh", "-c", ":"]) };
    const launch: LaunchSandbox = (init, signal) => launchWith("shared", root, init, signal);
    return cache.get(`hand-over ${root.image.id}`, () =>
      runOneCommand(launch, request, closing.signal).then(
        ({ exitCode }) => exitCode === 0,
        async (err: unknown) => {
          if (err instanceof UserError) throw err;
          // Throws if the engine is down, which says nothing about the image.
          await api.ping();
          logger.debug({ err }, "cannot use the shared relay; each sandbox gets its own");
          return false;
        },
      ),
    );
  }

  function launchWith(
    relayKind: "shared" | "own",
    { image, binds }: RootFiles,
    init: InitProcess,
    signal: AbortSignal,
  ): Promise<void> {
    return snapshots.use(signal, async (acquire) => {
      const { gateway, image: pin } = init.spec;
      const planVolumes = async (verify: boolean): Promise<VolumePlan> => {
        const find: AcquireSnapshot = (snapshot) => acquire(snapshot, verify);
        const [layout, hostsFile, confiner] = await Promise.all([
          init.layout(binds, find),
          // Its path may have left the cache, and looking it up fails if the volume is gone.
          findHostsFile(find).catch(() => findHostsFile(acquire)),
          confine && find(confine),
        ]);
        return { layout, hostsFile, confiner: confiner?.location ?? null };
      };
      // Docker refuses a container whose volume is gone, so its volumes are verified only after a refusal.
      const volumes = await planVolumes(engine.isPodman);
      // Podman's init program is optional, and has other exit codes than a shell.
      const direct = pin.kind === "host" || relayKind === "shared" || engine.isPodman ? null : init.direct;
      const run = (relay: ContainerPlan["relay"]): Promise<void> =>
        runContainer(engine, resources, { init, direct, image, relay, ...volumes }, () => planVolumes(true));
      if (!gateway) return run(null);
      if (relayKind === "shared") return relays.shared(gateway, signal, run);
      return relays.own(gateway, { hasHostsFile: volumes.hostsFile !== null }, signal, run);
    });
  }

  const withTaskEnvironment: WithTaskEnvironment = (spec, signal, work) =>
    snapshots.use(signal, async (acquire) => {
      const { image } = await ensureImage(spec.image, signal);
      const layout = placeBinds([], spec.mounts, spec.masks);
      for (const [target, snapshot] of Object.entries(spec.context ?? {})) {
        layout.push({ kind: "snapshot", target, location: (await acquire(snapshot)).location });
      }
      const mounts = mountsOf({ layout, hostsFile: null });
      const plan = { engine, resources, spec, imageId: image.id, mounts, signal };
      const { compose, gateway } = spec;
      if (compose) {
        const imageIdOf = async (pin: ImagePin): Promise<string> => (await ensureImage(pin, signal)).image.id;
        const ownRelay: ComposePlan["relayed"] = gateway
          ? (adapt, run) => relays.own(gateway, { hasHostsFile: true, adapt }, signal, run)
          : null;
        const withIdleContainer: ComposePlan["withIdleContainer"] = (adapt, run) =>
          relays.own(NO_GATEWAY, { hasHostsFile: true, adapt }, signal, ({ id }) => run(id));
        return withCompose({ compose, imageIdOf, withIdleContainer, relayed: ownRelay, ...plan }, work);
      }
      const run = (relay: OwnRelay | null): ReturnType<typeof work> =>
        withTaskContainer({ networkOf: relay?.id ?? null, ...plan }, relay?.lost, work);
      return gateway ? relays.spare(gateway, signal, run) : run(null);
    });

  // Started early, since it takes a container. A failure recurs for the first sandbox.
  snapshots.use(closing.signal, findHostsFile).catch(() => {});

  return {
    description: `${engine.isPodman ? "Podman" : "Docker"} ${engine.version}`,
    machine: machineOf(engine.info),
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
      await Promise.all([cache.settled(), snapshots.close()]);
      await relays.close();
      await resources
        .release()
        .catch((err: unknown) => logger.warn({ err }, "could not clean up in the engine; a reaper will"));
      engine.disconnect();
    },
  };
}
