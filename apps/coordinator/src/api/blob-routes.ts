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
import { ANY_TOKEN, MEMBERS, WORKERS } from "./access.ts";
import type { Api, ApiParts } from "./parts.ts";

const BYTES = "application/octet-stream";
const inProject = z.object({ project: projectSchema, hash: hashSchema });
const inRun = z.object({ run: runIdSchema, hash: hashSchema });
const stored = { 204: z.undefined().describe("Stored.") };

interface UploadLimit {
  name: string;
  bytes: number;
}

function tooLarge({ name, bytes }: UploadLimit): ApiRefusal {
  return new ApiRefusal(413, `It is over the farm's ${name} of ${formatBytes(bytes)}.`);
}

async function* limited(chunks: AsyncIterable<Buffer>, limit: UploadLimit): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > limit.bytes) throw tooLarge(limit);
    yield chunk;
  }
}

async function receive(
  { raw, headers }: FastifyRequest,
  folder: BlobFolder,
  hash: Hash,
  limit: UploadLimit,
): Promise<void> {
  if (Number(headers["content-length"]) > limit.bytes) throw tooLarge(limit);
  try {
    await folder.receive(hash, limited(raw.iterator({ destroyOnReturn: false }), limit));
  } finally {
    // Drain the rest without waiting, so that the client gets the error at once. If disconnected, it would just retry.
    finished(raw.resume()).catch(() => undefined);
  }
}

export function blobRoutes(api: Api, { store: { blobs }, operator }: ApiParts): void {
  // This parser leaves the body unread, so that the handler can stream it to disk.
  api.addContentTypeParser(BYTES, (_request, _payload, parsed) => parsed(null));

  api.post(
    "/projects/:project/blobs/missing",
    {
      config: MEMBERS,
      schema: {
        summary: "Which of these blobs the project does not have",
        params: inProject.omit({ hash: true }),
        body: hashListSchema,
        response: { 200: hashListSchema },
      },
    },
    ({ params, body }) => {
      const folder = blobs.folderOf(params.project);
      return { hashes: body.hashes.filter((hash) => !folder.has(hash)) };
    },
  );

  api.put(
    "/projects/:project/blobs/:hash",
    {
      config: MEMBERS,
      schema: { summary: `Upload a blob, as ${BYTES}`, params: inProject, response: stored },
    },
    async (request, reply) => {
      await receive(request, blobs.folderOf(request.params.project), request.params.hash, {
        name: "upload_limit",
        bytes: operator.coordinator.upload_limit,
      });
      return reply.code(204).send();
    },
  );

  api.put(
    "/runs/:run/blobs/:hash",
    {
      config: WORKERS,
      schema: { summary: `Upload a blob that a job made, as ${BYTES}`, params: inRun, response: stored },
    },
    async (request, reply) => {
      const use = { ...request.params, project: request.run.project };
      await receive(request, blobs.folderOf(use.project), use.hash, {
        name: "limit",
        bytes: LIMITS.jobBlobBytes,
      });
      if (!blobs.hold(use)) {
        throw new ApiRefusal(503, "The blob was removed with another run. Send it again.");
      }
      return reply.code(204).send();
    },
  );

  api.get(
    "/runs/:run/blobs/:hash",
    { config: ANY_TOKEN, schema: { summary: "Download a blob that the run uses", params: inRun } },
    ({ run, params: { hash } }, reply) => {
      if (!blobs.findUse(run.id, hash)) throw new ApiRefusal(404, `The run has no blob ${hash}.`);
      return reply.type(BYTES).send(blobs.folderOf(run.project).open(hash));
    },
  );
}
