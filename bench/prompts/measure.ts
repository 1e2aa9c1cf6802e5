import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { sum } from "@evalfarm/util";

const SAMPLE_MS = 50;

export interface Command {
  program: string;
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
}

/** The resident memory of a process and all its descendants, in KiB. */
function treeMemory(pid: string, parentCommand?: string): number {
  try {
    const command = readFileSync(`/proc/${pid}/cmdline`, "utf8");
    // Between fork and exec, a child reports its parent's memory as its own.
    if (command === parentCommand) return 0;
    const children = readdirSync(`/proc/${pid}/task`).flatMap(
      (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g) ?? [],
    );
    const own = /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
    return Number(own ?? 0) + sum(children, (child) => treeMemory(child, command));
  } catch {
    // It, or one of its threads, has just ended.
    return 0;
  }
}

/** Runs a command from its start to its exit. The exit code is ignored, since a tool may set it for failed checks. */
export async function measure({
  program,
  args,
  ...options
}: Command): Promise<{ seconds: number; peakMb: number; printed: string }> {
  const start = performance.now();
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  let [printed, peak] = ["", 0];
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk: Buffer) => (printed = (printed + chunk.toString()).slice(-4000)));
  }
  const sampler = setInterval(() => (peak = Math.max(peak, treeMemory(String(child.pid)))), SAMPLE_MS);
  await once(child, "close").finally(() => clearInterval(sampler));
  if (peak === 0) throw new Error(`The memory of ${program} could not be read from /proc:\n${printed}`);
  return { seconds: (performance.now() - start) / 1000, peakMb: (peak * 1024) / 1e6, printed };
}
