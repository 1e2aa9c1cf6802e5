import type { SnapshotContent } from "../sandbox.ts";
import type { SnapshotStore } from "../snapshot-cache.ts";
import { contentOf } from "../memory-snapshot.ts";
import { SYSTEM_FILES } from "../system-files.ts";
import { tarOf } from "../tree-tar.ts";
import { type Engine, unlessMissing } from "./engine.ts";
import { type Holdings, LABELS, removeVolume } from "./holdings.ts";
import { importImage } from "./images.ts";

/** Keeps each snapshot in a volume, filled through the API, so that no disk is shared with the engine. */
export class VolumeStore implements SnapshotStore {
  readonly #engine: Engine;
  readonly #holdings: Holdings;

  constructor(engine: Engine, holdings: Holdings) {
    this.#engine = engine;
    this.#holdings = holdings;
  }

  async fill(content: SnapshotContent, signal: AbortSignal): Promise<string> {
    const volume = await this.#holdings.createVolume("snapshot");
    try {
      if (content.tree.length > 0) await this.#copyInto(volume, content, signal);
      return volume;
    } catch (error) {
      // The first failure is the one to report, and `close` removes what is left.
      await this.remove(volume).catch(() => {});
      throw error;
    }
  }

  /** To mount a volume that is gone, the engine makes an empty one. That one has no role. */
  async holds(volume: string): Promise<boolean> {
    const found = await this.#engine.api.getVolume(volume).inspect().catch(unlessMissing);
    return found?.Labels?.[LABELS.role] === "snapshot";
  }

  remove(volume: string): Promise<void> {
    return removeVolume(this.#engine.api, volume);
  }

  /** The API copies only into containers. This one is never started. */
  async #copyInto(volume: string, content: SnapshotContent, abortSignal: AbortSignal): Promise<void> {
    const image = await importImage(this.#engine, contentOf(SYSTEM_FILES));
    const filler = await this.#holdings.createContainer("filler", {
      Image: image.id,
      Cmd: ["/none"],
      NetworkDisabled: true,
      HostConfig: { NetworkMode: "none", Mounts: [{ Type: "volume", Source: volume, Target: "/snapshot" }] },
    });
    const tar = tarOf({ "": content });
    try {
      await this.#engine.streams.getContainer(filler).putArchive(tar, { path: "/snapshot", abortSignal });
    } finally {
      tar.destroy();
      // The engine may only now start on an upload that we broke off, which fails a removal that it crosses.
      await this.#holdings.removeContainer(filler).catch(() => this.#holdings.removeContainer(filler));
    }
  }
}
