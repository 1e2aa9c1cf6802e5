import { METRICS_TYPE } from "../metrics.ts";
import { ANYONE as config } from "./access.ts";
import type { Api, ApiParts } from "./parts.ts";

export function healthRoutes(api: Api, { scheduler, metrics, storeFolder }: ApiParts): void {
  api.get("/healthz", { config, schema: { summary: "Whether the process answers" } }, () => "ok\n");

  api.get("/readyz", { config, schema: { summary: "Whether it can give out jobs" } }, (_request, reply) =>
    scheduler.load.hasRedis ? "ok\n" : reply.code(503).send("Redis is not reachable\n"),
  );

  api.get("/metrics", { config, schema: { summary: "Metrics for Prometheus" } }, async (_request, reply) =>
    reply.type(METRICS_TYPE).send(await metrics.scrape(scheduler.load, storeFolder)),
  );
}
