import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { RunBlobClient } from "@evalfarm/client";
import { BUILT_IMAGES, type Build, type ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Sandbox, Snapshot } from "@evalfarm/sandbox";
import { hashFile, hashOf } from "@evalfarm/workspace";

export function builtName({ context, dockerfile }: Build): string {
  return `${BUILT_IMAGES}:${hashOf(`${context} ${dockerfile}`).slice(0, 40)}`;
}

/** An image is built on one worker, and reaches the others through the coordinator, since a second build would differ. */
export class BuiltImages {
  readonly #sandbox: Sandbox;
  readonly #blobsOf: (run: string) => RunBlobClient;
  readonly #scratch: string | null;

  /** @param scratch a folder for an image on its way out. Null on a private farm, which has no other worker. */
  constructor(sandbox: Sandbox, blobsOf: (run: string) => RunBlobClient, scratch: string | null) {
    this.#sandbox = sandbox;
    this.#blobsOf = blobsOf;
    this.#scratch = scratch;
  }

  async build(run: string, build: Build, context: Snapshot, signal: AbortSignal): Promise<ImagePin> {
    const name = builtName(build);
    const pin = await this.#sandbox.buildImage(name, context, build.dockerfile, signal);
    if (this.#scratch === null || pin.kind !== "named") return pin;
    const path = join(this.#scratch, `image-${randomUUID()}`);
    try {
      await pipeline(await this.#sandbox.saveImage(name), createWriteStream(path), { signal });
      const archive = await hashFile(path);
      await this.#blobsOf(run).upload(archive, () => createReadStream(path));
      return { ...pin, archive };
    } finally {
      await rm(path, { force: true });
    }
  }

  /** Makes sure of any pinned image. @throws UserError where it cannot be had. */
  async provide(run: string, pin: ImagePin): Promise<void> {
    try {
      await this.#sandbox.ensureImage(pin);
    } catch (error) {
      if (!(error instanceof UserError) || pin.kind !== "named" || !pin.archive) throw error;
      await this.#sandbox.loadImage(await this.#blobsOf(run).download(pin.archive));
      await this.#sandbox.ensureImage(pin);
    }
  }
}
