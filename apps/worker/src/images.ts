import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { RunBlobClient } from "@evalfarm/client";
import { type Build, HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import type { Sandbox, Snapshot } from "@evalfarm/sandbox";
import { UserError, messageOf } from "@evalfarm/util";
import { hashFile } from "@evalfarm/workspace";
import { type Policy, admitImage, builtImageName } from "./policy.ts";

/** This image has both Node and Python. */
const FALLBACK_IMAGE = "node:22-bookworm";

export interface ImageServices {
  sandbox: Sandbox;
  policy: Policy;
  blobsOf: (run: string) => RunBlobClient;
  /** Where a built image is saved before its upload. Null on a private farm, which has no other worker. */
  scratchFolder: string | null;
}

/** Pins the run's image, else the operator's default, else the host image, else a fallback with a notice. */
export async function chooseImage(
  requested: string | null,
  { sandbox, policy }: ImageServices,
): Promise<{ image: ImagePin; notices: string[] }> {
  const pin = async (name: string): Promise<ImagePin> => {
    admitImage(name, policy);
    return sandbox.pinImage(name);
  };
  const name = requested ?? policy.defaultImage;
  try {
    return { image: await pin(name ?? HOST_IMAGE), notices: [] };
  } catch (error) {
    if (name !== null || sandbox.driver !== "docker" || !(error instanceof UserError)) throw error;
    const notice = `Taking the image ${FALLBACK_IMAGE}, since ${error.message}`;
    const image = await pin(FALLBACK_IMAGE).catch((cause: unknown) => {
      throw new UserError(`${notice}\n${messageOf(cause)}`, { cause });
    });
    return { image, notices: [notice] };
  }
}

/** Builds an image and uploads it for the other workers, since a second build could differ. */
export async function buildImage(
  run: string,
  build: Build,
  files: Snapshot,
  { sandbox, blobsOf, scratchFolder, signal }: ImageServices & { signal: AbortSignal },
): Promise<ImagePin> {
  const name = builtImageName(build);
  const pin = await sandbox.buildImage(name, files, build.dockerfile, signal);
  if (scratchFolder === null || pin.kind !== "named") return pin;
  const path = join(scratchFolder, `image-${randomUUID()}`);
  try {
    await pipeline(await sandbox.saveImage(name), createWriteStream(path), { signal });
    const archive = await hashFile(path);
    await blobsOf(run).upload(archive, () => createReadStream(path));
    return { ...pin, archive };
  } finally {
    await rm(path, { force: true });
  }
}

/** Pulls a pinned image, or loads it from the farm if another worker built it. Throws a `UserError` if neither works. */
export async function provideImage(run: string, pin: ImagePin, services: ImageServices): Promise<void> {
  const { sandbox, blobsOf } = services;
  await sandbox.ensureImage(pin).catch(async (error: unknown) => {
    if (!(error instanceof UserError) || pin.kind !== "named" || !pin.archive) throw error;
    await sandbox.loadImage(await blobsOf(run).download(pin.archive));
    await sandbox.ensureImage(pin);
  });
}
