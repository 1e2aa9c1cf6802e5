import { METRICS_TYPE } from "../metrics.ts";
import { forAnyone } from "./access.ts";
import type { ApiServices, TypedApi } from "./services.ts";

export function healthRoutes(
  api: TypedApi,
  { scheduler, metrics, membership, storeFolder }: ApiServices,
): void {
  api.get("/healthz", forAnyone("Whether the process answers"), () => "ok\n");

  api.get("/readyz", forAnyone("Whether it can dispatch jobs"), (_request, reply) => {
    if (membership.isStale) return reply.code(503).send("Postgres is not reachable\n");
    return scheduler.connected ? "ok\n" : reply.code(503).send("Redis is not reachable\n");
  });

  api.get("/metrics", forAnyone("Metrics for Prometheus"), async (_request, reply) =>
    reply.type(METRICS_TYPE).send(await metrics.scrape(scheduler.load, storeFolder)),
  );
}
