import type { Gateway } from "@evalfarm/gateway";
import {
  HOST_IMAGE,
  SPEC_VERSION,
  jobRequirementsSchema,
  runsContainers,
  upstreamsOfJob,
} from "@evalfarm/protocol";
import { UserError, formatBytes } from "@evalfarm/util";
import type { AgentStore } from "./agent-store.ts";
import { type ImageServices, chooseImage } from "./images.ts";
import { admit, admitImage, requireUnderCeilings } from "./policy.ts";
import type { Resources } from "./resource-pool.ts";

/** A failed check is repeated after this long, since the operator may have added the image or the mount. */
const RECHECK_MS = 30_000;

export const VERSION_MISMATCH =
  "the worker cannot read this job; run the same version of evalfarm on it as on the coordinator";

export interface WorkerCapabilities extends ImageServices {
  gateway: Gateway;
  agents: AgentStore;
  capacity: Resources;
}

/** The worker of a private farm opens no sandbox driver for a run that needs none. */
export type AnyCapabilities = WorkerCapabilities | (Omit<WorkerCapabilities, "sandbox"> & { sandbox: null });

/** Why the worker cannot run jobs with these `JobRequirements`, or null if it can. The check pulls no image. */
export async function missingCapability(unparsed: unknown, worker: AnyCapabilities): Promise<string | null> {
  const requirements = jobRequirementsSchema.safeParse(unparsed).data;
  if (!requirements || requirements.spec_version > SPEC_VERSION) return VERSION_MISMATCH;
  const { image, sandbox, isPreparing } = requirements;
  const { memory, cpus } = worker.capacity;
  try {
    await worker.gateway.prepare(upstreamsOfJob(requirements));
    if (sandbox.none) {
      requireUnderCeilings({ timeout_seconds: requirements.timeout_seconds }, worker.policy);
      return null;
    }
    if (!worker.sandbox) return "The worker has no sandbox driver.";
    worker.gateway.checkAccess(sandbox);
    await admit(requirements, worker.sandbox.driver, worker.policy);
    if ((sandbox.reserve.memory ?? 0) > memory || (sandbox.reserve.cpus ?? 0) > cpus) {
      return `The run reserves more than the worker's ${formatBytes(memory)} and ${cpus} cores. Lower reserve_memory or reserve_cpus.`;
    }
    // Where nothing is pulled, the image itself is checked.
    const mayPull = runsContainers(worker.sandbox.driver);
    if (image) {
      if (image.kind === "host" || !mayPull) await worker.sandbox.ensureImage(image);
    } else if (isPreparing && !sandbox.build && sandbox.image !== null) {
      if (sandbox.image === HOST_IMAGE || !mayPull) await chooseImage(sandbox.image, worker);
      else admitImage(sandbox.image, worker.policy);
    }
    return null;
  } catch (error) {
    // Any other error will recur in the job itself, which is retried.
    return error instanceof UserError ? error.message : null;
  }
}

interface QueueCheck {
  requirements: unknown;
  missing?: string | null;
  isRunning?: boolean;
  checkedAt?: number;
}

/** Checks which of the farm's queues this worker can serve. It pulls from no queue until its check has passed. */
export class CapabilityChecks {
  readonly #capabilities: AnyCapabilities;
  readonly #onResult: () => void;
  readonly #checks = new Map<string, QueueCheck>();

  constructor(capabilities: AnyCapabilities, onResult: () => void) {
    this.#capabilities = capabilities;
    this.#onResult = onResult;
  }

  passes(queue: string): boolean {
    return this.#checks.get(queue)?.missing === null;
  }

  /** What each checked queue is missing. Also repeats the failed checks that are due. */
  results(): [queue: string, missing: string | null][] {
    return [...this.#checks].flatMap(([id, check]) => {
      if (check.missing && performance.now() - (check.checkedAt ?? 0) > RECHECK_MS) void this.#run(check);
      return check.missing === undefined ? [] : [[id, check.missing]];
    });
  }

  /** Takes the unparsed `JobRequirements` of each queue. Returns whether an earlier queue is gone. */
  setQueues(queues: ReadonlyMap<string, unknown>): boolean {
    const gone = [...this.#checks.keys()].filter((id) => !queues.has(id));
    for (const id of gone) this.#checks.delete(id);
    for (const [id, requirements] of queues) {
      if (this.#checks.has(id)) continue;
      const check = { requirements };
      this.#checks.set(id, check);
      void this.#run(check);
    }
    return gone.length > 0;
  }

  /** Discards all results and checks again, after the machine has changed. */
  invalidate(): void {
    for (const check of this.#checks.values()) {
      delete check.missing;
      void this.#run(check);
    }
  }

  async #run(check: QueueCheck): Promise<void> {
    if (check.isRunning) return;
    check.isRunning = true;
    const missing = await missingCapability(check.requirements, this.#capabilities);
    Object.assign(check, { missing, isRunning: false, checkedAt: performance.now() });
    this.#onResult();
  }
}
