import { readdir, readFile, statfs } from "node:fs/promises";
import { KIB } from "@evalfarm/util";

/** Where there is no cgroup to ask: whether a sandbox's processes and writable folders hold more than `limit`. */
export async function exceedsMemory(
  limit: number,
  init: number,
  folders: readonly string[],
): Promise<boolean> {
  const root = `/proc/${init}/root`;
  // Any process, and the sandbox itself, may end while we look.
  const pids = (await readdir(`${root}/proc`).catch(() => [])).filter((name) => /^\d+$/.test(name));
  const used = folders.map((folder) =>
    statfs(root + folder).then(
      ({ blocks, bfree, bsize }) => (blocks - bfree) * bsize,
      () => 0,
    ),
  );
  const files = sum(await Promise.all(used));

  const exceeds = async (file: string, own: string, shared: string): Promise<boolean> => {
    const reports = await Promise.all(
      pids.map((pid) => readFile(`${root}/proc/${pid}/${file}`, "utf8").catch(() => "")),
    );
    const total = (field: string): number => sum(reports.map((report) => bytesOf(report, field)));
    // Shared memory may be those same files, mapped.
    return total(own) + Math.max(total(shared), files) > limit;
  };
  // The first is cheap, but counts a page once for each forked process that shares it.
  return (await exceeds("status", "RssAnon", "RssShmem")) && exceeds("smaps_rollup", "Pss_Anon", "Pss_Shmem");
}

function bytesOf(report: string, field: string): number {
  return KIB * Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(report)?.[1] ?? 0);
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
