import { realpath } from "node:fs/promises";
import { availableParallelism, totalmem } from "node:os";
import { type NetworkPolicy, type Upstreams, networkPolicyOf, readUpstreams } from "@evalfarm/gateway";
import { type DriverChoice, type OperatorConfig, driverRefusal } from "@evalfarm/protocol";
import { GIB, MIB, UserError, sum } from "@evalfarm/util";
import type { Policy, Resources } from "@evalfarm/worker";

/** Twice the cores, since a sandbox spends part of its time waiting on the engine or the kernel. */
export const DEFAULT_CONCURRENCY = Math.min(32, 2 * availableParallelism());
/** Limits on the extra jobs that run while others wait on a model. An explicit --concurrency is never exceeded. */
const MODEL_BOUND_JOBS = { factor: 8, max: 64, memoryEach: 512 * MIB };

/** Jobs at once that need no sandbox. More would only queue at a provider, unless its `concurrency` says otherwise. */
export const DEFAULT_CALLS = 64;

const SHARED_IMAGE_CACHE = 50 * GIB;

export interface WorkerChoices {
  driver?: DriverChoice;
  concurrency?: number;
  allowHostImage?: boolean;
  allowMount?: string[];
  allowRuntime?: string[];
}

interface WorkerSettings {
  driver: DriverChoice;
  policy: Policy;
  upstreams: Upstreams;
  network: NetworkPolicy;
  capacity: Resources;
  maxJobs: number;
  imageCacheBytes: number | undefined;
}

function mountRoot(path: string): Promise<string> {
  return realpath(path).catch(() => {
    throw new UserError(
      `The mount ${path}, which the worker is to offer, does not exist. Create it, or correct the path.`,
    );
  });
}

function driverFor(asked: DriverChoice, operator: OperatorConfig): DriverChoice {
  const refusal = driverRefusal("bubblewrap", operator);
  if (refusal && asked === "bubblewrap") throw new UserError(refusal);
  return refusal ? "docker" : asked;
}

function machineMemory(): number {
  return Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / MIB) * MIB;
}

/**
 * Combines the operator's config with a worker's flags. Provider keys come from this process's environment.
 * @param isShared false for a private farm, whose user is the operator, so that anything not forbidden is allowed.
 */
export async function workerSettings(
  operator: OperatorConfig,
  choices: WorkerChoices,
  isShared: boolean,
): Promise<WorkerSettings> {
  const { sandbox, ceilings, worker } = operator;
  const { driver = "auto", concurrency = DEFAULT_CONCURRENCY, allowMount = [], allowRuntime = [] } = choices;
  const memory = worker.memory ?? machineMemory();
  const modelBoundJobs = Math.min(
    MODEL_BOUND_JOBS.factor * concurrency,
    MODEL_BOUND_JOBS.max,
    Math.floor(memory / MODEL_BOUND_JOBS.memoryEach),
  );
  const statedCalls = sum(Object.values(operator.upstreams), (upstream) => upstream.concurrency ?? 0);
  // A shared worker's --concurrency sizes its sandboxes. A run's own limits its attempts there.
  const calls = (!isShared && choices.concurrency) || Math.max(DEFAULT_CALLS, statedCalls);
  return {
    driver: driverFor(driver, operator),
    policy: {
      defaultImage: sandbox.default_image ?? null,
      images: sandbox.images ?? ["*"],
      hostImage: choices.allowHostImage ?? sandbox.host_image ?? !isShared,
      builds: sandbox.builds ?? !isShared,
      root: sandbox.root ?? !isShared,
      mountRoots: await Promise.all(
        [...(sandbox.mounts ?? (isShared ? [] : ["/"])), ...allowMount].map(mountRoot),
      ),
      runtimes: isShared || sandbox.runtimes ? [...(sandbox.runtimes ?? []), ...allowRuntime] : "any",
      runtime: sandbox.runtime ?? null,
      ceilings,
    },
    upstreams: await readUpstreams(operator),
    network: networkPolicyOf(operator, process.env, isShared),
    capacity: { slots: concurrency, memory, cpus: worker.cpus ?? availableParallelism(), calls },
    // A user's own engine keeps its images, as it would after `docker run`.
    imageCacheBytes: worker.image_cache ?? (isShared ? SHARED_IMAGE_CACHE : undefined),
    maxJobs: choices.concurrency ?? Math.max(concurrency, modelBoundJobs),
  };
}
