import { readdir, readFile, statfs } from "node:fs/promises";
import { KIB, sum } from "@evalfarm/util";

/** The fallback for a memory cgroup: whether a sandbox's processes and writable folders use more than `limit`. */
export async function exceedsMemory(
  limit: number,
  init: number,
  folders: readonly string[],
): Promise<boolean> {
  const root = `/proc/${init}/root`;
  // Any process, and the sandbox itself, may end while we look.
  const pids = (await readdir(`${root}/proc`).catch(() => [])).filter((name) => /^\d+$/.test(name));
  const usage = await Promise.all(folders.map((folder) => statfs(root + folder).catch(() => null)));
  const files = sum(usage, (stats) => (stats ? (stats.blocks - stats.bfree) * stats.bsize : 0));

  const exceeds = async (file: string, own: string, shared: string): Promise<boolean> => {
    const reports = await Promise.all(
      pids.map((pid) => readFile(`${root}/proc/${pid}/${file}`, "utf8").catch(() => "")),
    );
    const total = (field: string): number => sum(reports, (report) => bytesOf(report, field));
    // Shared memory may be those same files, mapped.
    return total(own) + Math.max(total(shared), files) > limit;
  };
  // RSS is cheap to read, but counts a shared page once for each forked process, so PSS must confirm it.
  return (await exceeds("status", "RssAnon", "RssShmem")) && exceeds("smaps_rollup", "Pss_Anon", "Pss_Shmem");
}

function bytesOf(report: string, field: string): number {
  return KIB * Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(report)?.[1] ?? 0);
}
