import { ApiRefusal } from "@evalfarm/protocol";
import { UserError, explain, formatBytes, isDiskFull, LIMITS } from "@evalfarm/util";
import Fastify, { type FastifyBaseLogger, type FastifyError, type FastifyInstance } from "fastify";
import { serializerCompiler } from "fastify-type-provider-zod";
import { blobRoutes } from "./blob-routes.ts";
import { configureBodyParsing, sendError } from "./bodies.ts";
import { healthRoutes } from "./health-routes.ts";
import type { Api, ApiParts } from "./parts.ts";
import { runRoutes } from "./run-routes.ts";
import { tokenRoutes } from "./token-routes.ts";
import { workerRoutes } from "./worker-routes.ts";

function statusCodeOf(error: FastifyError): number {
  if (error instanceof ApiRefusal) return error.status;
  if (isDiskFull(error)) return 507;
  return error instanceof UserError ? 409 : (error.statusCode ?? 500);
}

function messageFor(error: FastifyError): string {
  if (error.code !== "FST_ERR_CTP_BODY_TOO_LARGE") return explain(error);
  return `The request's body is too large: the farm takes at most ${formatBytes(LIMITS.jsonBodyBytes)} of JSON. In a run, look to its split file and case manifest.`;
}

/** @param isShared false for a private farm, which starts faster without the OpenAPI document and the dashboard. */
export async function buildApi(parts: ApiParts, isShared: boolean): Promise<FastifyInstance> {
  const { gate, metrics } = parts;
  const logger: FastifyBaseLogger = parts.logger;
  const api = Fastify({
    // Level `warn`, as Fastify logs every request at `info`.
    loggerInstance: logger.child({}, { level: logger.level === "silent" ? "silent" : "warn" }),
    bodyLimit: LIMITS.jsonBodyBytes,
    forceCloseConnections: true,
  });
  configureBodyParsing(api);
  api.setSerializerCompiler(serializerCompiler);

  await gate.protect(api);
  api.addHook("onResponse", (request, { statusCode }, done) => {
    const route = request.is404 ? "unknown" : `${request.method} ${request.routeOptions.url}`;
    metrics.requests.inc({ route, code: statusCode });
    done();
  });
  api.setErrorHandler<FastifyError>((error, request, reply) => {
    const statusCode = statusCodeOf(error);
    if (statusCode >= 500) request.log.error({ err: error }, "request failed");
    if (statusCode === 429) reply.header("retry-after", 1);
    if (statusCode === 401) reply.header("www-authenticate", "Bearer");
    return sendError(reply.code(statusCode), messageFor(error));
  });

  // Each group of routes is a plugin, so that its body parsers apply to it alone.
  const register = (routes: (api: Api, parts: ApiParts) => Promise<void> | void, prefix = ""): void =>
    void api.register(async (scope) => routes(scope.withTypeProvider(), parts), { prefix });
  if (isShared) {
    await (await import("./openapi.ts")).describeApi(api);
    register((await import("./dashboard-routes.ts")).dashboardRoutes);
  }
  register(healthRoutes);
  for (const routes of [runRoutes, blobRoutes, tokenRoutes]) register(routes, "/v1");
  void api.register(workerRoutes(parts), { prefix: "/v1" });
  return api;
}
