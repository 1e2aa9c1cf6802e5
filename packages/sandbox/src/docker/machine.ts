import { release, totalmem } from "node:os";
import { processorOf } from "../native/executable.ts";
import type { Machine } from "../sandbox-interface.ts";
import type { Engine } from "./engine.ts";

/** The engine's size, if it runs on another kernel than this process. */
export function machineOf({ KernelVersion, MemTotal, NCPU }: Engine["info"]): Machine | undefined {
  const isHere = KernelVersion === release() && MemTotal === totalmem();
  return isHere ? undefined : { memory: MemTotal, cpus: NCPU };
}

/** Why this machine's programs cannot run in the engine's containers, or null if they may. */
export function whyForeign({ Architecture }: Engine["info"]): string | null {
  const { platform, arch } = process;
  if (platform !== "linux") return `this machine runs ${platform}`;
  const isSame = (processorOf(Architecture) ?? Architecture) === arch;
  return isSame ? null : `its processor is ${Architecture}, and this machine's ${arch}`;
}
