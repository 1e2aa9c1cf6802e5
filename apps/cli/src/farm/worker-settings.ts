import { realpath } from "node:fs/promises";
import { availableParallelism, totalmem } from "node:os";
import { type NetworkPolicy, type Upstreams, networkPolicyOf, readUpstreams } from "@evalfarm/gateway";
import { type DriverChoice, type OperatorConfig, driverRefusal, withContainers } from "@evalfarm/protocol";
import type { Machine } from "@evalfarm/sandbox";
import { GIB, MIB, UserError, sum } from "@evalfarm/util";
import type { Policy, Resources } from "@evalfarm/worker";

/** Twice the cores, since a sandbox spends part of its time waiting on the engine or the kernel. */
const concurrencyFor = (cpus: number): number => Math.min(32, 2 * cpus);
export const DEFAULT_CONCURRENCY = concurrencyFor(availableParallelism());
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

export function driverFor({ driver: asked = "auto" }: WorkerChoices, operator: OperatorConfig): DriverChoice {
  const refusal = driverRefusal("bubblewrap", operator);
  if (refusal && asked === "bubblewrap") throw new UserError(refusal);
  return refusal ? withContainers(asked) : asked;
}

function thisMachine(): Machine {
  return {
    memory: Math.min(totalmem(), process.constrainedMemory() || Infinity),
    cpus: availableParallelism(),
  };
}

/**
 * Combines the operator's config with a worker's flags. Provider keys come from this process's environment.
 * @param isShared false for a private farm, whose user is the operator, so that anything not forbidden is allowed.
 * @param machine where the sandboxes run, which sizes the worker.
 */
export async function workerSettings(
  operator: OperatorConfig,
  choices: WorkerChoices,
  isShared: boolean,
  machine = thisMachine(),
): Promise<WorkerSettings> {
  const { sandbox, ceilings, worker } = operator;
  const { concurrency = concurrencyFor(machine.cpus), allowMount = [], allowRuntime = [] } = choices;
  const memory = worker.memory ?? Math.floor(machine.memory / MIB) * MIB;
  const modelBoundJobs = Math.min(
    MODEL_BOUND_JOBS.factor * concurrency,
    MODEL_BOUND_JOBS.max,
    Math.floor(memory / MODEL_BOUND_JOBS.memoryEach),
  );
  const statedCalls = sum(Object.values(operator.upstreams), (upstream) => upstream.concurrency ?? 0);
  // A shared worker's --concurrency sizes its sandboxes. A run's own limits its attempts there.
  const calls = (!isShared && choices.concurrency) || Math.max(DEFAULT_CALLS, statedCalls);
  return {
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
    capacity: { slots: concurrency, memory, cpus: worker.cpus ?? machine.cpus, calls },
    // A user's own engine keeps its images, as it would after `docker run`.
    imageCacheBytes: worker.image_cache ?? (isShared ? SHARED_IMAGE_CACHE : undefined),
    maxJobs: choices.concurrency ?? Math.max(concurrency, modelBoundJobs),
  };
}
