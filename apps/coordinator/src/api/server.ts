import type { FastifyInstance } from "fastify";
import { protect } from "./access.ts";
import { blobRoutes } from "./blob-routes.ts";
import { type TlsIdentity, createServer } from "./create-server.ts";
import { healthRoutes } from "./health-routes.ts";
import type { TypedApi, ApiServices } from "./services.ts";
import { runRoutes } from "./run-routes.ts";
import { tokenRoutes } from "./token-routes.ts";
import { workerRoutes } from "./worker-routes.ts";

/** @param isShared false for a private farm, which starts faster without the OpenAPI document and the dashboard. */
export async function buildApi(
  services: ApiServices,
  isShared: boolean,
  tls?: TlsIdentity,
): Promise<FastifyInstance> {
  const { store, tokens, metrics, operator } = services;
  const api = createServer(services.logger, tls);
  await protect(api, store, tokens, isShared ? operator.coordinator.requests_per_second : Infinity);
  api.addHook("onResponse", (request, { statusCode }, done) => {
    const route = request.is404 ? "unknown" : `${request.method} ${request.routeOptions.url}`;
    metrics.requests.inc({ route, code: statusCode });
    done();
  });

  // Each group of routes is a plugin, so that its body parsers apply to it alone.
  const register = (
    routes: (api: TypedApi, services: ApiServices) => Promise<void> | void,
    prefix = "",
  ): void => void api.register(async (scope) => routes(scope.withTypeProvider(), services), { prefix });
  if (isShared) {
    await (await import("./openapi.ts")).describeApi(api);
    const { dashboardRoutes } = await import("./dashboard-routes.ts");
    const { storeSource } = await import("./store-source.ts");
    register((scope) => dashboardRoutes(scope, storeSource(services)));
  }
  register(healthRoutes);
  for (const routes of [runRoutes, blobRoutes, tokenRoutes, workerRoutes]) register(routes, "/v1");
  return api;
}
