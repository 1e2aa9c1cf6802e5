import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { UserError, messageOf } from "@evalfarm/util";
import { collectDefaultMetrics } from "prom-client";
import type { Worker } from "./worker.ts";

/** Serves a worker's `/healthz`, `/readyz` and `/metrics`. */
export async function startMonitor(
  worker: Worker,
  host: string,
  port: number,
): Promise<{ port: number; close(): void }> {
  const { registry } = worker.metrics;
  collectDefaultMetrics({ register: registry });
  // promtool rejects these three, which are gauges named like counters.
  for (const what of ["handles", "requests", "resources"]) {
    registry.removeSingleMetric(`nodejs_active_${what}_total`);
  }

  async function answer(path: string | undefined): Promise<[status: number, text: string]> {
    const state = worker.readiness;
    if (path === "/healthz") return [200, "ok\n"];
    if (path === "/readyz") return [state === "ready" ? 200 : 503, `${state}\n`];
    if (path === "/metrics") return [200, await worker.metrics.scrape(state === "ready", worker.reserved)];
    return [404, "There are only /healthz, /readyz and /metrics.\n"];
  }

  const server = createServer(({ url }, response) => {
    answer(url?.split("?")[0]).then(
      ([status, text]) => response.writeHead(status, { "content-type": registry.contentType }).end(text),
      () => response.destroy(),
    );
  });
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new UserError(
      `The worker cannot serve its metrics (${messageOf(error)}). Choose another --metrics-port.`,
    );
  });
  return { port: (server.address() as AddressInfo).port, close: () => server.close().closeAllConnections() };
}
