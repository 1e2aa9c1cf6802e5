import type Docker from "dockerode";
import * as z from "zod";

/** To size one volume the engine must size them all, so that may take only one part in this many of its time. */
const SIZING_PAUSE_FACTOR = 20;

const diskUsageSchema = z.object({
  Volumes: z.array(z.object({ Name: z.string(), UsageData: z.object({ Size: z.number() }) })).nullable(),
});

/** Returns a function that measures what a container has written to its root file system and its volumes, in bytes. */
export function diskMeter(api: Docker, container: Docker.Container): () => Promise<number> {
  let volumeBytes = 0;
  let nextSizingAt = 0;
  return async () => {
    const { SizeRw = 0, Mounts }: Docker.ContainerInspectInfo & { SizeRw?: number } = await container.inspect(
      { size: true } as object,
    );
    const writable = Mounts.filter(({ Name, RW }) => Name && RW).map(({ Name }) => Name);
    const start = performance.now();
    if (writable.length > 0 && start >= nextSizingAt) {
      const volumes = diskUsageSchema.parse(await api.df()).Volumes ?? [];
      volumeBytes = volumes.reduce(
        (sum, { Name, UsageData }) => sum + (writable.includes(Name) ? UsageData.Size : 0),
        0,
      );
      nextSizingAt = start + (performance.now() - start) * SIZING_PAUSE_FACTOR;
    }
    return SizeRw + volumeBytes;
  };
}
