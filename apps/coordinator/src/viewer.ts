import { stat } from "node:fs/promises";
import { ApiRefusal, type Identity } from "@evalfarm/protocol";
import { UserError, messageOf } from "@evalfarm/util";
import type { FastifyRequest } from "fastify";
import type { Logger } from "pino";
import { dashboardRoutes } from "./api/dashboard-routes.ts";
import { createServer } from "./api/create-server.ts";
import { folderSource } from "./dashboard/folder-source.ts";

/** With any port, so that a tunnel may forward another. */
const LOOPBACK_HOST = /^(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?$/i;

/** With no token, only the headers that a browser sets tell this server's own page from another site's. */
function requireOwnPage({ headers, method, routeOptions }: FastifyRequest): void {
  const { host = "", origin, "sec-fetch-site": site = "none", "sec-fetch-dest": destination } = headers;
  // A site that points its own name at this machine (DNS rebinding) still sends that name.
  if (!LOOPBACK_HOST.test(host)) {
    throw new ApiRefusal(403, "This dashboard answers only at localhost and 127.0.0.1.");
  }
  // A link from elsewhere may open the page itself, which contains no data.
  if (method === "GET" && routeOptions.url === "/" && destination === "document") return;
  if ((origin !== undefined && origin !== `http://${host}`) || (site !== "none" && site !== "same-origin")) {
    throw new ApiRefusal(403, "This dashboard does not answer other sites' pages.");
  }
}

export interface Viewer {
  address: string;
  close(): Promise<void>;
}

/** Serves the dashboard over the run folders below `folder`, on loopback. Labels are given in the name of `user`. */
export async function startViewer(
  folder: string,
  port: number,
  user: string,
  logger: Logger,
): Promise<Viewer> {
  if (!(await stat(folder).catch(() => null))?.isDirectory()) {
    throw new UserError(`${folder} is not a folder. Give a run's --output, or any folder above it.`);
  }
  const caller: Identity = { name: user, role: "member", projects: [] };
  const api = createServer(logger);
  api.addHook("onRequest", async (request, reply) => {
    reply.headers({ "cross-origin-resource-policy": "same-origin", "x-content-type-options": "nosniff" });
    requireOwnPage(request);
    request.caller = caller;
  });
  api.get("/v1/me", () => caller);
  await dashboardRoutes(api.withTypeProvider(), folderSource(folder));
  const address = await api.listen({ host: "127.0.0.1", port }).catch((error: unknown) => {
    throw new UserError(`Cannot listen on port ${port} (${messageOf(error)}). Choose another --port.`);
  });
  return { address, close: () => api.close() };
}
