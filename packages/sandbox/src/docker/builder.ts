import { Readable } from "node:stream";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import * as z from "zod";
import type { ImageBuilder, Snapshot } from "../sandbox.ts";
import { tarOf } from "../tree-tar.ts";
import { type Engine, statusOf } from "./engine.ts";
import { findImage, awaitProgress } from "./images.ts";
import { messagesOf } from "./streams.ts";

const QUOTED_CHARS = 1500;

const progressSchema = z.object({
  stream: z.string().optional(),
  errorDetail: z.object({ message: z.string() }).optional(),
});

export function imageBuilder({ api, streams }: Engine, logger: Logger): ImageBuilder {
  async function build(
    name: string,
    context: Snapshot,
    dockerfile: string,
    abortSignal: AbortSignal,
  ): Promise<void> {
    logger.info({ image: name }, "building an image");
    let printed = "";
    const buildError = (cause: string): UserError =>
      new UserError(`The image could not be built from ${dockerfile}: ${cause.trim()}\n${printed}`.trim());
    const options = { t: name, dockerfile, forcerm: true, abortSignal };
    const progress = await streams
      .buildImage(tarOf({ "": await context.load() }), options)
      .catch((error: unknown) => {
        throw statusOf(error) !== undefined && error instanceof Error ? buildError(error.message) : error;
      });
    for await (const { stream = "", errorDetail } of messagesOf(progress, progressSchema)) {
      printed = `${printed}${stream}`.slice(-QUOTED_CHARS);
      if (errorDetail) throw buildError(errorDetail.message);
    }
  }

  return {
    async buildImage(name, context, dockerfile, signal) {
      if (!(await findImage(api, name))) await build(name, context, dockerfile, signal);
      const image = await findImage(api, name);
      if (!image) throw new Error("The build ended early");
      return { kind: "named", name, id: image.id };
    },
    saveImage: async (name) => Readable.from(await streams.getImage(name).get(), { objectMode: false }),
    loadImage: async (archive) => awaitProgress(await streams.loadImage(archive)),
  };
}
