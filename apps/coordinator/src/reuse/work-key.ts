import {
  type Hash,
  type ImagePin,
  type Job,
  type JobDelivery,
  SANDBOX_SETUP,
  SPEC_VERSION,
  type SandboxSettings,
  type WorkerSetup,
  upstreamsOfJob,
} from "@evalfarm/protocol";
import { hashOf } from "@evalfarm/workspace";

/** What makes two jobs the same work. */
export interface WorkKey {
  hash: Hash;
  /** The upstreams that `hash` assumes. A worker whose own differ has done other work. */
  upstreams: WorkerSetup;
}

/** An image is its id, whatever it is called and wherever a copy is kept. */
function imageOf(pin: ImagePin | null): unknown {
  return pin?.kind === "named" ? pin.id : pin;
}

/** Most masks are the eval's own paths and its output folder. They matter only where a sandbox would show them. */
function masksInSight({ sandbox }: Job, masks: readonly string[]): string[] {
  const shown = ["/usr", ...sandbox.mounts.map(({ source }) => source)];
  return masks.filter((mask) => shown.some((folder) => `${mask}/`.startsWith(`${folder}/`)));
}

/** With no sandbox of its own, a job does not depend on the one that its run's graders get. */
function withoutContainer(sandbox: SandboxSettings): unknown {
  const { driver, image, build, reserve, runtime, mounts, env, writable, packages, hosts, ...rest } = sandbox;
  return { ...rest, caps: sandbox.caps.output_limit };
}

/**
 * Hashes the whole job, so that a new field counts unless it is taken out here. Null if a worker did not report a part
 * of its setup.
 * @param owner stands for the key's `item`, a position that changes when a case or a grader is added.
 */
export function workKeyOf(job: Job, owner: unknown, setup: WorkerSetup): WorkKey | null {
  const upstreams: WorkerSetup = {};
  for (const name of upstreamsOfJob(job)) {
    if (!setup[name]) return null;
    upstreams[name] = setup[name];
  }
  const isSandboxed = !job.sandbox.none && job.kind !== "ask";
  if (isSandboxed && !setup[SANDBOX_SETUP]) return null;

  const { run: _run, item: _position, ...key } = job.key;
  const fields: Record<string, unknown> = { ...job, key };
  if (!isSandboxed) fields["sandbox"] = withoutContainer(job.sandbox);
  if ("image" in job) fields["image"] = imageOf(job.image);
  if ("images" in job) fields["images"] = job.images.map(imageOf);
  if ("masks" in job) fields["masks"] = masksInSight(job, job.masks);
  // The default limit moves with the size of the run, so `fitsLimits` checks it against the result.
  if ("limits" in job) fields["limits"] = { ...job.limits, runaway_usd: undefined };
  const whole = [SPEC_VERSION, owner, fields, upstreams, isSandboxed && setup[SANDBOX_SETUP]];
  return { hash: hashOf(JSON.stringify(whole)), upstreams };
}

/** The hash to store with a result. Undefined if its worker's upstreams are not those of the worker that prepared the run. */
export function workDoneBy({ upstreams = {} }: JobDelivery, work?: WorkKey | null): Hash | undefined {
  const isSame = Object.entries(work?.upstreams ?? {}).every(([name, hash]) => upstreams[name] === hash);
  return isSame ? work?.hash : undefined;
}
