import { ApiRefusal } from "@evalfarm/protocol";
import { UserError, explain, formatBytes, isDiskFull, LIMITS } from "@evalfarm/util";
import Fastify, { type FastifyBaseLogger, type FastifyError, type FastifyInstance } from "fastify";
import { serializerCompiler } from "fastify-type-provider-zod";
import { configureBodyParsing, sendError } from "./bodies.ts";

/** A job's ticket names its variant, whose name may be a whole prompt. */
const HEADER_LIMIT = { maxHeaderSize: 512 * 1024 };

/** In PEM. */
export interface TlsIdentity {
  cert: Buffer;
  key: Buffer;
}

function statusCodeOf(error: FastifyError): number {
  if (error instanceof ApiRefusal) return error.status;
  if (isDiskFull(error)) return 507;
  return error instanceof UserError ? 409 : (error.statusCode ?? 500);
}

function messageFor(error: FastifyError): string {
  if (error.code !== "FST_ERR_CTP_BODY_TOO_LARGE") return explain(error);
  return `The request's body is too large: the farm accepts at most ${formatBytes(LIMITS.jsonBodyBytes)} of JSON. In a run, check the size of its split file and case manifest.`;
}

/** A server with no routes, which validates by zod schemas and answers errors in the API's form. */
export function createServer(logger: FastifyBaseLogger, tls?: TlsIdentity): FastifyInstance {
  const api = Fastify({
    // Level `warn`, as Fastify logs every request at `info`.
    loggerInstance: logger.child({}, { level: logger.level === "silent" ? "silent" : "warn" }),
    ...(tls ? { https: { ...tls, ...HEADER_LIMIT } } : { http: HEADER_LIMIT }),
    bodyLimit: LIMITS.jsonBodyBytes,
    forceCloseConnections: true,
  });
  configureBodyParsing(api);
  api.setSerializerCompiler(serializerCompiler);
  api.setErrorHandler<FastifyError>((error, request, reply) => {
    const statusCode = statusCodeOf(error);
    if (statusCode >= 500 && statusCode !== 503) request.log.error({ err: error }, "request failed");
    if (statusCode === 429) reply.header("retry-after", 1);
    if (statusCode === 401) reply.header("www-authenticate", "Bearer");
    return sendError(reply.code(statusCode), messageFor(error));
  });
  return api;
}
