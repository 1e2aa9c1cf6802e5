import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { RunBlobClient } from "@evalfarm/client";
import { type Build, HOST_IMAGE, type ImagePin, runsContainers } from "@evalfarm/protocol";
import { NoRoomError, type Sandbox, type Snapshot } from "@evalfarm/sandbox";
import { UserError, messageOf } from "@evalfarm/util";
import { hashFile } from "@evalfarm/workspace";
import type { ImageCache, NamedPin } from "./image-cache.ts";
import { type Policy, admitBuild, admitImage, admitPin, builtImageName } from "./policy.ts";

/** This image has both Node and Python. */
const FALLBACK_IMAGE = "node:22-bookworm";

export interface ImageServices {
  sandbox: Sandbox;
  policy: Policy;
  images: ImageCache;
  /** Where a built image is saved before its upload. Null on a private farm, which has no other worker. */
  scratchFolder: string | null;
}

/** This worker cannot get an image, which another may have or be allowed to use. */
export class ImageUnavailableError extends UserError {}

/** Hands the job to another worker, if the error is a refusal. */
export function unavailable(error: unknown): never {
  throw error instanceof UserError ? new ImageUnavailableError(error.message, { cause: error }) : error;
}

/** Pins the run's image, else the operator's default, else the host image, else a fallback with a notice. */
export async function chooseImage(
  requested: string | null,
  { sandbox, policy, images }: ImageServices,
): Promise<{ image: ImagePin; notices: string[] }> {
  const pin = async (name: string): Promise<ImagePin> => {
    admitImage(name, policy);
    return name === HOST_IMAGE
      ? sandbox.pinImage(name)
      : images.fetch(name, () => sandbox.pinImage(name, policy.runtime));
  };
  const name = requested ?? policy.defaultImage;
  try {
    return { image: await pin(name ?? HOST_IMAGE), notices: [] };
  } catch (error) {
    if (name !== null || !runsContainers(sandbox.driver) || !(error instanceof UserError)) unavailable(error);
    const notice = `Taking the image ${FALLBACK_IMAGE}, since ${error.message}`;
    const image = await pin(FALLBACK_IMAGE).catch((cause: unknown) => {
      if (cause instanceof NoRoomError) throw cause;
      throw new ImageUnavailableError(`${notice}\n${messageOf(cause)}`, { cause });
    });
    return { image, notices: [notice] };
  }
}

type JobServices = ImageServices & { signal: AbortSignal; uncachedBlobs: RunBlobClient };

/** Builds an image and uploads it for the other workers, since a second build could differ. */
export async function buildImage(
  build: Build,
  files: Snapshot,
  { sandbox, policy, images, uncachedBlobs, scratchFolder, signal }: JobServices,
): Promise<ImagePin> {
  try {
    admitBuild(sandbox.driver, policy);
  } catch (error) {
    unavailable(error);
  }
  const name = builtImageName(build);
  const get = async (): Promise<ImagePin> => {
    const pin = await sandbox.buildImage(name, files, build, signal);
    if (scratchFolder === null || pin.kind !== "named") return pin;
    const path = join(scratchFolder, `image-${randomUUID()}`);
    try {
      await pipeline(await sandbox.saveImage(name), createWriteStream(path), { signal });
      const archive = await hashFile(path);
      await uncachedBlobs.upload(archive, () => createReadStream(path), (await stat(path)).size);
      return { ...pin, archive };
    } finally {
      await rm(path, { force: true });
    }
  };
  // With no archive, the engine has the only copy of the pinned image.
  return images.fetch(name, get, scratchFolder !== null);
}

/** Pulls a pinned image, or loads it from the farm if another worker built it. */
async function provideImage(pin: NamedPin, { sandbox, uncachedBlobs }: JobServices): Promise<void> {
  await sandbox.ensureImage(pin).catch(async (error: unknown) => {
    if (!(error instanceof UserError) || !pin.archive) throw error;
    await sandbox.loadImage(await uncachedBlobs.download(pin.archive));
    await sandbox.ensureImage(pin);
  });
}

/**
 * Runs `work` once the image is here, and keeps the image from eviction until it ends.
 * @throws ImageUnavailableError if the operator forbids the image or it cannot be had. The job then goes to another worker.
 */
export async function withImage<T>(pin: ImagePin, context: JobServices, work: () => Promise<T>): Promise<T> {
  try {
    admitPin(pin, context.sandbox.driver, context.policy);
  } catch (error) {
    unavailable(error);
  }
  if (pin.kind === "host") return work();
  const provide = (): Promise<void> => provideImage(pin, context).catch(unavailable);
  return context.images.use(pin, provide, context.signal, work);
}
