import { ApiRefusal } from "@evalfarm/protocol";
import { UserError, explain, formatBytes, isDiskFull, LIMITS } from "@evalfarm/util";
import Fastify, { type FastifyBaseLogger, type FastifyError, type FastifyInstance } from "fastify";
import { serializerCompiler } from "fastify-type-provider-zod";
import { protect } from "./access.ts";
import { blobRoutes } from "./blob-routes.ts";
import { configureBodyParsing, sendError } from "./bodies.ts";
import { healthRoutes } from "./health-routes.ts";
import type { TypedApi, ApiServices } from "./services.ts";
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
  return `The request's body is too large: the farm accepts at most ${formatBytes(LIMITS.jsonBodyBytes)} of JSON. In a run, check the size of its split file and case manifest.`;
}

/** @param isShared false for a private farm, which starts faster without the OpenAPI document and the dashboard. */
export async function buildApi(services: ApiServices, isShared: boolean): Promise<FastifyInstance> {
  const { store, tokens, metrics, operator } = services;
  const logger: FastifyBaseLogger = services.logger;
  const api = Fastify({
    // Level `warn`, as Fastify logs every request at `info`.
    loggerInstance: logger.child({}, { level: logger.level === "silent" ? "silent" : "warn" }),
    bodyLimit: LIMITS.jsonBodyBytes,
    forceCloseConnections: true,
  });
  configureBodyParsing(api);
  api.setSerializerCompiler(serializerCompiler);

  await protect(api, store, tokens, isShared ? operator.coordinator.requests_per_second : Infinity);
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
  const register = (
    routes: (api: TypedApi, services: ApiServices) => Promise<void> | void,
    prefix = "",
  ): void => void api.register(async (scope) => routes(scope.withTypeProvider(), services), { prefix });
  if (isShared) {
    await (await import("./openapi.ts")).describeApi(api);
    register((await import("./dashboard-routes.ts")).dashboardRoutes);
  }
  register(healthRoutes);
  for (const routes of [runRoutes, blobRoutes, tokenRoutes, workerRoutes]) register(routes, "/v1");
  return api;
}
