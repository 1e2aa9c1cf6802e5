import type { Gateway } from "@evalfarm/gateway";
import { type Needs, type Orders, type Resources, type WorkerReport, needsSchema } from "@evalfarm/protocol";
import { UserError, formatBytes } from "@evalfarm/util";
import type { Sandbox } from "@evalfarm/sandbox";
import type { BuiltImages } from "./built-images.ts";
import { chooseImage } from "./image-choice.ts";
import { type Policy, admit } from "./policy.ts";

/** An image or a mount may have been put there meanwhile. */
const LOOK_AGAIN_MS = 30_000;

export const OTHER_VERSION =
  "the worker cannot read this job; run the same version of evalfarm on it as on the coordinator";

export interface Means {
  sandbox: Sandbox;
  policy: Policy;
  gateway: Gateway;
  images: BuiltImages;
  capacity: Resources;
}

function requireRoom({ sandbox: { reserve } }: Needs, { memory, cpus }: Resources): void {
  if ((reserve.memory ?? 0) <= memory && (reserve.cpus ?? 0) <= cpus) return;
  throw new UserError(
    `The run reserves more than the worker's ${formatBytes(memory)} and ${cpus} cores. Lower reserve_memory or reserve_cpus.`,
  );
}

/** Null where this worker can serve these needs. Finding that out pulls the image. */
export async function findLack(
  needs: Needs,
  { sandbox, policy, gateway, images, capacity }: Means,
): Promise<string | null> {
  try {
    await gateway.prepare(needs.sandbox.upstreams);
    await admit(needs, sandbox.driver, policy);
    requireRoom(needs, capacity);
    if (needs.image) await images.provide(needs.run, needs.image);
    else if (!needs.sandbox.build) await chooseImage(needs.sandbox.image, sandbox, policy);
    return null;
  } catch (error) {
    // Any other fault will meet the job itself, which has tries for it.
    return error instanceof UserError ? error.message : null;
  }
}

interface Entry {
  needs: Needs | undefined;
  lack?: string | null;
  isLooking?: boolean;
  lookedAt?: number;
}

/** Which of the farm's lanes this worker can serve. It is given no job of a lane until it has said so. */
export class Fitness {
  readonly #means: Means;
  readonly #onNews: () => void;
  #lanes = new Map<string, Entry>();

  constructor(means: Means, onNews: () => void) {
    this.#means = means;
    this.#onNews = onNews;
  }

  /** Asking also starts a new look at those that have lacked something for a while. */
  lacks(): WorkerReport["lacks"] {
    const lacks: WorkerReport["lacks"] = {};
    for (const [id, entry] of this.#lanes) {
      if (entry.lack && performance.now() - (entry.lookedAt ?? 0) > LOOK_AGAIN_MS) this.#look(entry);
      if (entry.lack !== undefined) lacks[id] = entry.lack;
    }
    return lacks;
  }

  follow(lanes: Orders["lanes"]): void {
    const known = this.#lanes;
    this.#lanes = new Map(
      Object.entries(lanes).map(([id, needs]) => [
        id,
        known.get(id) ?? { needs: needsSchema.safeParse(needs).data },
      ]),
    );
    for (const [id, entry] of this.#lanes) if (!known.has(id)) this.#look(entry);
  }

  /** For when the machine has changed under what was found. */
  forget(): void {
    for (const entry of this.#lanes.values()) {
      delete entry.lack;
      this.#look(entry);
    }
  }

  #look(entry: Entry): void {
    if (entry.isLooking) return;
    entry.isLooking = true;
    void (entry.needs ? findLack(entry.needs, this.#means) : Promise.resolve(OTHER_VERSION)).then((lack) => {
      Object.assign(entry, { lack, isLooking: false, lookedAt: performance.now() });
      this.#onNews();
    });
  }
}
