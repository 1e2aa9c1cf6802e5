import { BUILT_IMAGES, HOST_IMAGE, type ImagePin, type Mount } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import { abortable } from "../abortable.ts";
import { needsLauncher, newMark } from "../command/launcher.ts";
import { layoutOf } from "../command/layout.ts";
import type { Driver } from "../driver.ts";
import { checkHostPin } from "../host/host-image.ts";
import type { CapGap, SandboxRequest, SandboxResult } from "../sandbox.ts";
import { SharedWork } from "../shared-work.ts";
import { type HoldSnapshot, SnapshotCache } from "../snapshot-cache.ts";
import { snapshotOf } from "../memory-snapshot.ts";
import { SYSTEM_FILES } from "../system-files.ts";
import { Builder } from "./builder.ts";
import { capGapsOf } from "./cap-gaps.ts";
import type { ContainerPlan } from "./container-spec.ts";
import { connectEngine, type Engine, statusOf } from "./engine.ts";
import { Holdings, LABELS } from "./holdings.ts";
import { type EngineHost, prepareHost } from "./host.ts";
import { findImage, type Image, pullImage } from "./images.ts";
import { reapEngine } from "./reaper.ts";
import { type RelayImage, provideRelayImage } from "./relay-image.ts";
import { type RelayMeans, withRelay } from "./relay.ts";
import { runContainer } from "./run-container.ts";
import { VolumeStore } from "./volumes.ts";

const SYSTEM_SNAPSHOT = snapshotOf(SYSTEM_FILES);

const PING_MS = 10_000;

export async function openDocker(logger: Logger, patienceMs?: number): Promise<Driver> {
  return new DockerDriver(await connectEngine(patienceMs), logger);
}

class DockerDriver implements Driver {
  readonly name = "docker";
  readonly description: string;
  readonly capGaps: readonly CapGap[];
  readonly builder: Builder;
  readonly #engine: Engine;
  readonly #logger: Logger;
  readonly #holdings: Holdings;
  readonly #snapshots: SnapshotCache;
  readonly #host = new SharedWork<EngineHost>();
  readonly #images = new SharedWork<Image>();
  readonly #relayImage = new SharedWork<RelayImage>();
  readonly #mountpoints = new SharedWork<string>();
  readonly #closing = new AbortController();
  #isInDoubt = false;

  constructor(engine: Engine, logger: Logger) {
    this.description = `Docker ${engine.version}`;
    this.capGaps = capGapsOf(engine);
    this.builder = new Builder(engine, logger);
    this.#engine = engine;
    this.#logger = logger;
    this.#holdings = new Holdings(engine.api, logger);
    this.#snapshots = new SnapshotCache(new VolumeStore(engine, this.#holdings), logger);
  }

  async pinImage(name: string, signal: AbortSignal): Promise<ImagePin> {
    if (name === HOST_IMAGE) return (await abortable(this.#prepareHost(), signal)).pin;
    const image = (await findImage(this.#engine.api, name)) ?? (await this.#pull(name, signal));
    return { kind: "named", name, id: image.id };
  }

  async provideImage(pin: ImagePin, signal: AbortSignal): Promise<Pick<EngineHost, "image" | "binds">> {
    if (pin.kind === "named") {
      const image = this.#images.get(pin.id, () => this.#pinnedImage(pin.name, pin.id));
      return { image: await abortable(image, signal), binds: [] };
    }
    const host = await abortable(this.#prepareHost(), signal);
    checkHostPin(host, pin);
    return host;
  }

  async isUp(): Promise<boolean> {
    const signal = AbortSignal.timeout(PING_MS);
    // Not always afresh, since over SSH each connection is a login.
    const ping = this.#isInDoubt
      ? this.#engine.pingAfresh(signal)
      : abortable(this.#engine.api.ping(), signal);
    const isUp = await ping.then(
      () => true,
      () => false,
    );
    this.#isInDoubt = !isUp;
    return isUp;
  }

  async run(request: SandboxRequest, signal: AbortSignal): Promise<SandboxResult> {
    try {
      const { image, binds } = await this.provideImage(request.image, signal);
      return await this.#runIn(image, binds, request, signal);
    } catch (error) {
      this.#isInDoubt = true;
      // The image may have been pruned, so the next run looks again.
      if (statusOf(error) === 404) {
        for (const known of [this.#images, this.#host, this.#relayImage]) known.forget();
      }
      throw error;
    }
  }

  reap(): Promise<number> {
    return reapEngine(this.#engine.api, this.#holdings.owner);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([
      this.#host.settled(),
      this.#images.settled(),
      this.#relayImage.settled(),
      this.#snapshots.close(),
    ]);
    await this.#holdings
      .release()
      .catch((err: unknown) => this.#logger.warn({ err }, "could not clean up in the engine; a reaper will"));
    this.#engine.disconnect();
  }

  #runIn(
    image: Image,
    binds: readonly Mount[],
    request: SandboxRequest,
    signal: AbortSignal,
  ): Promise<SandboxResult> {
    return this.#snapshots.use(signal, async (hold) => {
      const [layout, hostsFile] = await Promise.all([layoutOf(request, binds, hold), this.#hostsFile(hold)]);
      const plan = {
        request,
        image,
        layout,
        hostsFile,
        mark: request.image.kind === "host" || needsLauncher(request) ? newMark() : null,
        ownerLabels: { [LABELS.owner]: this.#holdings.owner.id },
      };
      const run = (relay: ContainerPlan["relay"]): Promise<SandboxResult> =>
        runContainer(this.#engine, this.#holdings, { ...plan, relay }, signal);
      if (!request.gateway) return run(null);
      const means = { engine: this.#engine, holdings: this.#holdings, hasHostsFile: hostsFile !== null };
      const relayImage = await abortable(this.#provideRelayImage(means), signal);
      return withRelay({ ...means, image: relayImage }, request.gateway, signal, run);
    });
  }

  #provideRelayImage(means: Omit<RelayMeans, "image">): Promise<RelayImage> {
    const { signal } = this.#closing;
    const probe = (image: RelayImage): Promise<void> =>
      withRelay({ ...means, image }, { accept: () => {} }, signal, () => Promise.resolve());
    return this.#relayImage.get("", () => provideRelayImage(this.#engine, probe, signal));
  }

  async #hostsFile(hold: HoldSnapshot): Promise<string | null> {
    // Docker Desktop takes the source of a bind for a path on the user's machine.
    if (this.#engine.info.OperatingSystem.includes("Docker Desktop")) return null;
    const { location } = await hold(SYSTEM_SNAPSHOT);
    const inspect = async (): Promise<string> =>
      (await this.#engine.api.getVolume(location).inspect()).Mountpoint;
    return `${await this.#mountpoints.get(location, inspect)}/etc/hosts`;
  }

  #prepareHost(): Promise<EngineHost> {
    return this.#host.get(HOST_IMAGE, () =>
      prepareHost(this.#engine, (host, probe) =>
        this.#runIn(host.image, host.binds, probe, this.#closing.signal),
      ),
    );
  }

  async #pinnedImage(name: string, id: string): Promise<Image> {
    // A built image is in no registry, and its name must not be looked up in one.
    const pull = (): Promise<Image> | undefined =>
      name.startsWith(BUILT_IMAGES) ? undefined : this.#pull(name, this.#closing.signal);
    const image = (await findImage(this.#engine.api, id)) ?? (await pull());
    if (image?.id === id) return image;
    throw new UserError(
      `The run is pinned to ${id}, which this engine lacks, and ${name} is now another image. ` +
        "Copy the pinned one here with `docker save` and `docker load`, or start a new run. " +
        "Engines give an image the same id only if all or none of them use the containerd image store.",
    );
  }

  #pull(name: string, signal: AbortSignal): Promise<Image> {
    this.#logger.info({ image: name }, "pulling an image");
    return pullImage(this.#engine, name, signal);
  }
}
