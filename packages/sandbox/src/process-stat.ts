import { readFileSync } from "node:fs";

interface ProcessStat {
  state?: string;
  parent: number;
  group: number;
  /** The start time tells a process from a later one with its pid. */
  start?: string;
}

/** Undefined if /proc does not show the process. */
export function statOf(pid: number): ProcessStat | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return { state: fields[0], parent: Number(fields[1]), group: Number(fields[2]), start: fields[19] };
  } catch {
    return undefined;
  }
}
