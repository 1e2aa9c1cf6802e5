import { randomBytes } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../free-port.ts";
import { FarmProcess } from "../farm-process.ts";
import { COMMAND, newFolder } from "./sweep.ts";

export interface BenchFarm {
  /** Points the command at the farm. */
  env: NodeJS.ProcessEnv;
  redis: string;
  coordinatorPeakMb(): number;
}

/** Redis, a coordinator and these workers, each a process of its own, for the length of `work`. */
export async function onFarm<Outcome>(
  workers: readonly (readonly string[])[],
  work: (farm: BenchFarm) => Promise<Outcome>,
  fillStore?: (folder: string) => Promise<unknown>,
  postgres?: string,
): Promise<Outcome> {
  const [folder, port] = [newFolder(), String(await freePort())];
  const redis = join(folder, "redis.sock");
  const env = {
    ...process.env,
    EVALFARM_URL: `http://127.0.0.1:${port}`,
    EVALFARM_TOKEN: randomBytes(32).toString("hex"),
    EVALFARM_REDIS_URL: redis,
  };
  const store = join(folder, "store");
  const coordinator = new FarmProcess(
    "coordinator",
    [
      COMMAND,
      "coordinator",
      "--port",
      port,
      "--store",
      ...(postgres ? [postgres, "--blobs", store] : [store]),
    ],
    env,
  );
  const processes = [
    new FarmProcess("Redis", ["redis-server", "--port", "0", "--unixsocket", redis, "--save", ""], env),
    coordinator,
    ...workers.map((command) => new FarmProcess("worker", command, env)),
  ];
  const coordinatorPeakMb = (): number =>
    (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${coordinator.pid}/status`, "utf8"))?.[1]) * 1024) /
    1e6;
  try {
    await fillStore?.(store);
    for (const child of processes) await child.start();
    return await work({ env, redis, coordinatorPeakMb });
  } finally {
    for (const child of processes.toReversed()) await child.stop("SIGINT");
    rmSync(folder, { recursive: true });
  }
}
