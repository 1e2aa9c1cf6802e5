import type { Caps } from "@evalfarm/protocol";
import type { CapGap } from "../sandbox.ts";
import { type Engine, isRootless } from "./engine.ts";

/** The engine silently ignores a cap that it cannot enforce, so these come from its `info`. */
export function capGapsOf({ info }: Pick<Engine, "info">): CapGap[] {
  const has = (limit: boolean): boolean => limit && info.CgroupDriver !== "none";
  const gap = (cap: keyof Caps, what: string): CapGap => ({
    cap,
    detail: `The engine cannot limit ${what}. ${fixFor(info)}`,
  });
  return [
    ...(has(info.MemoryLimit && info.SwapLimit)
      ? []
      : [gap("memory", has(info.MemoryLimit) ? "swap" : "memory")]),
    ...(has(info.CpuCfsQuota) ? [] : [gap("cpus", "CPU time")]),
    ...(has(info.PidsLimit) ? [] : [gap("pids", "processes")]),
  ];
}

function fixFor(info: Engine["info"]): string {
  if (!isRootless(info)) return "Enable that cgroup controller for it; `docker info` lists what it lacks.";
  return info.CgroupDriver === "none"
    ? "Rootless Docker has cgroups only under cgroup v2 with systemd. Without them, --driver bubblewrap caps more."
    : "Rootless Docker has only the controllers that systemd delegates: give user@.service `Delegate=cpu memory pids`.";
}
