import pRetry from "p-retry";
import { contentOf } from "../memory-snapshot.ts";
import type { SnapshotContent } from "../sandbox.ts";
import type { SnapshotStore } from "../snapshot-cache.ts";
import { SYSTEM_FILES } from "../system.ts";
import { tarOf } from "../tree-tar.ts";
import { type Engine, ignoreNotFound } from "./engine.ts";
import { importImage } from "./images.ts";
import { type EngineResources, LABELS, removeVolume } from "./resources.ts";

/** Keeps each snapshot in a volume. It is filled through the API, so the engine need not share our disk. */
export function volumeStore(engine: Engine, resources: EngineResources): SnapshotStore {
  /** The API can copy files only into a container, so this creates one, and never starts it. */
  async function copyInto(volume: string, content: SnapshotContent, abortSignal: AbortSignal): Promise<void> {
    const image = await importImage(engine, contentOf(SYSTEM_FILES));
    const filler = await resources.createContainer("filler", {
      Image: image.id,
      Cmd: ["/none"],
      NetworkDisabled: true,
      HostConfig: { NetworkMode: "none", Mounts: [{ Type: "volume", Source: volume, Target: "/snapshot" }] },
    });
    const tar = tarOf({ "": content });
    try {
      await engine.streams.getContainer(filler).putArchive(tar, { path: "/snapshot", abortSignal });
    } finally {
      tar.destroy();
      // The engine may only now begin an upload that we aborted, and a removal that overlaps with it fails.
      await pRetry(() => resources.removeContainer(filler), { retries: 1, minTimeout: 0 });
    }
  }

  return {
    async fill(content, signal) {
      const volume = await resources.createVolume("snapshot");
      try {
        if (content.tree.length > 0) await copyInto(volume, content, signal);
        return volume;
      } catch (error) {
        // Report the first error. Closing the driver removes whatever is left.
        await removeVolume(engine.api, volume).catch(() => {});
        throw error;
      }
    },
    async has(volume) {
      const found = await engine.api.getVolume(volume).inspect().catch(ignoreNotFound);
      // Mounting a missing volume makes Podman create an empty one, which has no role label.
      return found?.Labels?.[LABELS.role] === "snapshot";
    },
    remove: (volume) => removeVolume(engine.api, volume),
  };
}
