import { finished } from "node:stream/promises";
import {
  ApiRefusal,
  hashListSchema,
  hashSchema,
  projectSchema,
  runIdSchema,
  uploadOfferSchema,
} from "@evalfarm/protocol";
import { formatBytes, LIMITS } from "@evalfarm/util";
import type { FastifyRequest } from "fastify";
import * as z from "zod";
import { whenDisconnected } from "../peers/forwarder.ts";
import { forAnyToken, forMembers, forWorkers } from "./access.ts";
import type { TypedApi, ApiServices } from "./services.ts";
import { requireTicket } from "./worker-access.ts";

const BYTES = "application/octet-stream";
const inProject = z.object({ project: projectSchema, hash: hashSchema });
const inRun = z.object({ run: runIdSchema, hash: hashSchema });
const stored = { 204: z.undefined().describe("Stored.") };

/** @param limitName what the error calls `maxBytes`. */
function checkSize(bytes: number, maxBytes: number, limitName: string): void {
  if (bytes <= maxBytes) return;
  throw new ApiRefusal(413, `It is over the farm's ${limitName} of ${formatBytes(maxBytes)}.`);
}

async function receive(
  { raw, headers }: FastifyRequest,
  [maxBytes, limitName]: [number, string],
  store: (content: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  async function* chunks(): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of raw.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      checkSize((bytes += chunk.length), maxBytes, limitName);
      yield chunk;
    }
  }
  checkSize(Number(headers["content-length"] ?? 0), maxBytes, limitName);
  try {
    await store(chunks());
  } finally {
    // Drain the rest without waiting, so that the client gets the error at once. If disconnected, it would just retry.
    finished(raw.resume()).catch(() => undefined);
  }
}

export function blobRoutes(api: TypedApi, { store: { blobs }, operator, scheduler }: ApiServices): void {
  api.addHook("onRequest", (request) => requireTicket(request, scheduler));
  // This parser leaves the body unread, so that the handler can stream it.
  api.addContentTypeParser(BYTES, (_request, _payload, parsed) => parsed(null));

  api.post(
    "/projects/:project/blobs/missing",
    forMembers("Which of these blobs the project does not have", {
      params: inProject.omit({ hash: true }),
      body: hashListSchema,
      response: { 200: hashListSchema },
    }),
    async ({ params, body }) => ({ hashes: await blobs.index.missing(params.project, body.hashes) }),
  );

  api.put(
    "/projects/:project/blobs/:hash",
    forMembers(`Upload a blob, as ${BYTES}`, { params: inProject, response: stored }),
    async (request, reply) => {
      const { project, hash } = request.params;
      await receive(request, [operator.coordinator.upload_limit, "upload_limit"], (content) =>
        blobs.receive({ project, run: null }, hash, content, whenDisconnected(reply)),
      );
      return reply.code(204).send();
    },
  );

  api.put(
    "/runs/:run/blobs/:hash",
    forWorkers(`Upload a blob that a job made, as ${BYTES}`, { params: inRun, response: stored }),
    async (request, reply) => {
      const { run, hash } = request.params;
      await receive(request, [LIMITS.jobBlobBytes, "limit"], (content) =>
        blobs.receive({ project: request.run.project, run }, hash, content, whenDisconnected(reply)),
      );
      return reply.code(204).send();
    },
  );

  api.post(
    "/runs/:run/blobs/:hash/uploads",
    forWorkers("Get a presigned URL, to upload a large blob straight to S3", {
      params: inRun,
      body: z.object({ size: z.int().nonnegative() }),
      response: { 200: uploadOfferSchema },
    }),
    async ({ run, params: { hash }, body: { size } }) => {
      checkSize(size, LIMITS.jobBlobBytes, "limit");
      return { link: await blobs.beginUpload(run.project, hash, size) };
    },
  );

  api.put(
    "/runs/:run/blobs/:hash/uploads/:id",
    forWorkers("Have an upload to S3 checked against its hash, and kept", {
      params: inRun.extend({ id: z.string() }),
      response: stored,
    }),
    async ({ run, params: { hash, id } }, reply) => {
      await blobs.confirmUpload(run.id, { project: run.project, hash, copy: id }, whenDisconnected(reply));
      return reply.code(204).send();
    },
  );

  api.get(
    "/runs/:run/blobs/:hash",
    forAnyToken("Download a blob that the run uses. With `direct`, a large one in S3 is a redirect", {
      params: inRun,
      querystring: z.object({ direct: z.literal("1").optional() }),
    }),
    async ({ run, params: { hash }, query }, reply) => {
      if (!(await blobs.index.isUsedBy(run.id, hash))) {
        throw new ApiRefusal(404, `The run has no blob ${hash}.`);
      }
      const url = query.direct && (await blobs.downloadUrl(run.project, hash));
      if (url) return reply.redirect(url, 307);
      return reply.type(BYTES).send(blobs.ofProject(run.project, whenDisconnected(reply)).open(hash));
    },
  );
}
