import { sum } from "@evalfarm/util";
import type Docker from "dockerode";
import * as z from "zod";

/** To size one volume the engine must size them all, so that may take only one part in this many of its time. */
const SIZING_PAUSE_FACTOR = 20;

const diskUsageSchema = z.object({
  Volumes: z.array(z.object({ Name: z.string(), UsageData: z.object({ Size: z.number() }) })).nullable(),
});

const sizings = new WeakMap<Docker, Promise<Map<string, number>>>();

/** Each volume's size. Callers share a request, since an older engine refuses a second one meanwhile. */
function volumesOf(api: Docker): Promise<Map<string, number>> {
  const measure = async (): Promise<Map<string, number>> => {
    const volumes = diskUsageSchema.parse(await api.df()).Volumes ?? [];
    return new Map(volumes.map(({ Name, UsageData }) => [Name, UsageData.Size]));
  };
  const sizing = sizings.get(api) ?? measure().finally(() => sizings.delete(api));
  sizings.set(api, sizing);
  return sizing;
}

/** Returns a function that measures what a container has written to its root file system and its volumes, in bytes. */
export function diskMeter(api: Docker, container: Docker.Container): () => Promise<number> {
  let volumeBytes = 0;
  let nextSizingAt = 0;
  return async () => {
    const { SizeRw = 0, Mounts }: Docker.ContainerInspectInfo & { SizeRw?: number } = await container.inspect(
      { size: true } as object,
    );
    const writable = Mounts.flatMap(({ Name, RW }) => (Name && RW ? [Name] : []));
    const start = performance.now();
    if (writable.length > 0 && start >= nextSizingAt) {
      // A failure leaves the last figure, so that the root file system is still checked.
      const volumes = await volumesOf(api).catch(() => null);
      if (volumes) volumeBytes = sum(writable, (name) => volumes.get(name) ?? 0);
      nextSizingAt = start + (performance.now() - start) * SIZING_PAUSE_FACTOR;
    }
    return SizeRw + volumeBytes;
  };
}
