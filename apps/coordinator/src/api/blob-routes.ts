import { finished } from "node:stream/promises";
import {
  ApiRefusal,
  type Hash,
  hashListSchema,
  hashSchema,
  projectSchema,
  runIdSchema,
} from "@evalfarm/protocol";
import { formatBytes, LIMITS } from "@evalfarm/util";
import type { BlobFolder } from "@evalfarm/workspace";
import type { FastifyRequest } from "fastify";
import * as z from "zod";
import { forAnyToken, forMembers, forWorkers } from "./access.ts";
import type { TypedApi, ApiServices } from "./services.ts";
import { requireTicket } from "./worker-access.ts";

const BYTES = "application/octet-stream";
const inProject = z.object({ project: projectSchema, hash: hashSchema });
const inRun = z.object({ run: runIdSchema, hash: hashSchema });
const stored = { 204: z.undefined().describe("Stored.") };

/** @param limitName what the error calls `maxBytes`. */
async function receive(
  { raw, headers, params }: FastifyRequest<{ Params: { hash: Hash } }>,
  folder: BlobFolder,
  maxBytes: number,
  limitName: string,
): Promise<void> {
  function checkSize(bytes: number): void {
    if (bytes <= maxBytes) return;
    throw new ApiRefusal(413, `It is over the farm's ${limitName} of ${formatBytes(maxBytes)}.`);
  }
  async function* chunks(): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of raw.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      checkSize((bytes += chunk.length));
      yield chunk;
    }
  }
  checkSize(Number(headers["content-length"] ?? 0));
  try {
    await folder.receive(params.hash, chunks());
  } finally {
    // Drain the rest without waiting, so that the client gets the error at once. If disconnected, it would just retry.
    finished(raw.resume()).catch(() => undefined);
  }
}

export function blobRoutes(api: TypedApi, { store: { blobs }, operator, scheduler }: ApiServices): void {
  api.addHook("onRequest", (request) => requireTicket(request, scheduler));
  // This parser leaves the body unread, so that the handler can stream it to disk.
  api.addContentTypeParser(BYTES, (_request, _payload, parsed) => parsed(null));

  api.post(
    "/projects/:project/blobs/missing",
    forMembers("Which of these blobs the project does not have", {
      params: inProject.omit({ hash: true }),
      body: hashListSchema,
      response: { 200: hashListSchema },
    }),
    ({ params, body }) => {
      const folder = blobs.folderOf(params.project);
      return { hashes: body.hashes.filter((hash) => !folder.has(hash)) };
    },
  );

  api.put(
    "/projects/:project/blobs/:hash",
    forMembers(`Upload a blob, as ${BYTES}`, { params: inProject, response: stored }),
    async (request, reply) => {
      const { upload_limit } = operator.coordinator;
      await receive(request, blobs.folderOf(request.params.project), upload_limit, "upload_limit");
      return reply.code(204).send();
    },
  );

  api.put(
    "/runs/:run/blobs/:hash",
    forWorkers(`Upload a blob that a job made, as ${BYTES}`, { params: inRun, response: stored }),
    async (request, reply) => {
      const use = { ...request.params, project: request.run.project };
      await receive(request, blobs.folderOf(use.project), LIMITS.jobBlobBytes, "limit");
      if (!(await blobs.retain(use))) {
        throw new ApiRefusal(503, "The blob was removed with another run. Send it again.");
      }
      return reply.code(204).send();
    },
  );

  api.get(
    "/runs/:run/blobs/:hash",
    forAnyToken("Download a blob that the run uses", { params: inRun }),
    async ({ run, params: { hash } }, reply) => {
      if (!(await blobs.findUse(run.id, hash))) throw new ApiRefusal(404, `The run has no blob ${hash}.`);
      return reply.type(BYTES).send(blobs.folderOf(run.project).open(hash));
    },
  );
}
