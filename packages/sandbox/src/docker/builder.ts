import { Readable } from "node:stream";
import type { ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import * as z from "zod";
import type { Snapshot } from "../sandbox.ts";
import { tarOf } from "../tree-tar.ts";
import { type Engine, statusOf } from "./engine.ts";
import { findImage, follow } from "./images.ts";
import { messagesOf } from "./streams.ts";

const QUOTED_CHARS = 1500;

const progressSchema = z.object({
  stream: z.string().optional(),
  errorDetail: z.object({ message: z.string() }).optional(),
});

/** Builds images, and moves them between engines. */
export class Builder {
  readonly #engine: Engine;
  readonly #logger: Logger;

  constructor(engine: Engine, logger: Logger) {
    this.#engine = engine;
    this.#logger = logger;
  }

  async buildImage(
    name: string,
    context: Snapshot,
    dockerfile: string,
    signal: AbortSignal,
  ): Promise<ImagePin> {
    const { api } = this.#engine;
    if (!(await findImage(api, name))) await this.#build(name, context, dockerfile, signal);
    const image = await findImage(api, name);
    if (!image) throw new Error("The build ended early");
    return { kind: "named", name, id: image.id };
  }

  async saveImage(name: string): Promise<Readable> {
    return Readable.from(await this.#engine.streams.getImage(name).get(), { objectMode: false });
  }

  async loadImage(archive: Readable): Promise<void> {
    await follow(await this.#engine.streams.loadImage(archive));
  }

  async #build(name: string, context: Snapshot, dockerfile: string, abortSignal: AbortSignal): Promise<void> {
    this.#logger.info({ image: name }, "building an image");
    let printed = "";
    const refusal = (cause: string): UserError =>
      new UserError(`The image could not be built from ${dockerfile}: ${cause.trim()}\n${printed}`.trim());
    const options = { t: name, dockerfile, forcerm: true, abortSignal };
    const progress = await this.#engine.streams
      .buildImage(tarOf({ "": await context.load() }), options)
      .catch((error: unknown) => {
        throw statusOf(error) !== undefined && error instanceof Error ? refusal(error.message) : error;
      });
    for await (const { stream = "", errorDetail } of messagesOf(progress, progressSchema)) {
      printed = `${printed}${stream}`.slice(-QUOTED_CHARS);
      if (errorDetail) throw refusal(errorDetail.message);
    }
  }
}
