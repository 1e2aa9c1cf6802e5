import { isDeepStrictEqual } from "node:util";
import {
  type Build,
  type ImagePin,
  type ImageSource,
  type JobOf,
  type ResultOf,
  buildKey,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import pLimit, { type LimitFunction } from "p-limit";
import { APP_ITEM, ON_DEMAND_ITEM } from "./run.ts";
import type { WorkflowRun } from "./workflow-run.ts";

/** Pulls and builds take no slot on a worker, so each run limits its own. */
const CONCURRENT_PINS = 4;

type PinRequest = Pick<JobOf<"prepare">, "sandbox" | "programs" | "image" | "agent"> & {
  item: number;
  name?: string;
};

interface RunPins {
  /** Failures too, which last until a resume. */
  bySource: Map<string, Promise<ImagePin>>;
  inTurn: LimitFunction;
}

const pinsOfRuns = new WeakMap<WorkflowRun, RunPins>();

/** The image that an earlier run of the project built from the same files, if the farm still has it. */
async function builtBefore(
  { store, owner: { project }, id }: WorkflowRun,
  build: Build | null,
): Promise<ImagePin | null> {
  const pin = build && (await store.builds.find(project, build));
  if (pin?.kind !== "named" || !pin.archive) return null;
  return (await store.blobs.index.retain(id, project, [pin.archive])) ? pin : null;
}

/** Has one worker check that it can make a sandbox. Rejects with a `UserError` if none can. */
export async function prepareOnWorker(
  run: WorkflowRun,
  { item, name = "", ...request }: PinRequest,
): Promise<ResultOf<"prepare">> {
  const key = { run: run.id, measurement: "", version: name, variant: "", item, repeat: 0 };
  const result = await run.execute({ kind: "prepare", key, reports_sandbox: item === APP_ITEM, ...request });
  if (result.kind === "error") throw new UserError(result.message);
  const setup = { ...run.state.setup, ...result.setup };
  if (!isDeepStrictEqual(setup, run.state.setup)) run.update({ setup });
  run.notice(...result.notices.filter((text) => !run.state.notices.includes(text)));
  return result;
}

/** Has one worker pull or build a sandbox's image, or confirm the one that is given. */
export async function pinOnWorker(run: WorkflowRun, request: PinRequest): Promise<ImagePin> {
  const { sandbox, image } = request;
  const { image: pin } = await prepareOnWorker(run, {
    ...request,
    image: image ?? (await builtBefore(run, sandbox.build)),
  });
  if (!pin) throw new Error("The worker pinned no image");
  if (sandbox.build && !image) await run.store.builds.save(run.owner.project, sandbox.build, pin);
  return pin;
}

function pinsOf(run: WorkflowRun): RunPins {
  const known = pinsOfRuns.get(run);
  if (known) return known;
  const stored = (run.state.images?.cases ?? []).map(([name, pin]) => [name, Promise.resolve(pin)] as const);
  const pins = { bySource: new Map(stored), inTurn: pLimit(CONCURRENT_PINS) };
  pinsOfRuns.set(run, pins);
  return pins;
}

/**
 * Pins an image the first time that a prepared run needs it. The pin lasts across resumes.
 * Rejects with a `UserError` if the image cannot be pulled or built, or lacks one of `programs`.
 */
export function imageFor(run: WorkflowRun, source: ImageSource, programs: string[] = []): Promise<ImagePin> {
  const pins = pinsOf(run);
  const name = "image" in source ? source.image : `build ${buildKey(source.build)}`;
  const known = pins.bySource.get(name);
  if (known) return known;
  const pinned = pins.inTurn(async () => {
    const sandbox = { ...run.spec.sandbox, image: null, build: null, ...source };
    const pin = await pinOnWorker(run, { item: ON_DEMAND_ITEM, name, sandbox, programs, image: null });
    const { images } = run.state;
    if (!images) throw new Error("An image was asked for before the run was prepared");
    run.update({ images: { ...images, cases: [...images.cases, [name, pin]] } });
    return pin;
  });
  pins.bySource.set(name, pinned);
  // A halt can be cleared, and says nothing about the image.
  pinned.catch((error: unknown) => error instanceof UserError || pins.bySource.delete(name));
  return pinned;
}
