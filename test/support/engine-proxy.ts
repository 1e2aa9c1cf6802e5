import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { buffer, json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { ENGINE } from "./engines.ts";

/**
 * A proxy in front of the test engine. It records each app container that is started by its `EVALFARM_SEED`,
 * and fails the starts that `refuses` picks. It changes the engine's `info` to the given fields, and then refuses
 * pulls, as an engine with no network would.
 */
export async function engineProxy(socketPath: string) {
  const engine = ENGINE.replace("unix://", "");
  const seedOf = new Map<string, string>();
  const proxy = {
    host: `unix://${socketPath}`,
    started: [] as string[],
    refused: [] as string[],
    refuses: (_seed: string) => false,
    info: null as object | null,
  };

  const server = createServer((incoming, reply) => {
    void buffer(incoming).then((body) => {
      const { url = "", method, headers } = incoming;
      const seed = seedOf.get(/containers\/([^/]+)\/start/.exec(url)?.[1] ?? "");
      if (seed && proxy.refuses(seed)) {
        proxy.refused.push(seed);
        reply
          .writeHead(500, { "content-type": "application/json" })
          .end('{"message":"the engine is out of order"}');
        return;
      }
      if (proxy.info && url.includes("fromImage=")) return void reply.writeHead(500).end("no network");
      if (seed) proxy.started.push(seed);
      const forwarded = request({ socketPath: engine, path: url, method, headers }, (response) => {
        if (proxy.info && url.endsWith("/info")) {
          return void json(response).then((info) =>
            reply.end(JSON.stringify(Object.assign(info!, proxy.info))),
          );
        }
        const created =
          url.includes("/containers/create") && /EVALFARM_SEED=(\d+)/.exec(body.toString())?.[1];
        if (created) {
          seedOf.set(new URL(url, "http://engine").searchParams.get("name") ?? "unnamed", created);
          response.on("data", (chunk: Buffer) =>
            seedOf.set(/"Id":"(\w+)"/.exec(chunk.toString())?.[1] ?? "unnamed", created),
          );
        }
        reply.writeHead(response.statusCode!, response.headers).flushHeaders();
        response.pipe(reply);
      });
      forwarded.on("error", () => reply.destroy()).end(body);
    });
  });
  server.on("upgrade", (incoming, client, head) => {
    const upstream = connect({ path: engine, allowHalfOpen: true });
    const headers = Object.entries(incoming.headers).map(([name, value]) => `${name}: ${String(value)}\r\n`);
    upstream.write(`${incoming.method} ${incoming.url} HTTP/1.1\r\n${headers.join("")}\r\n`);
    upstream.write(head);
    client
      .on("error", () => upstream.destroy())
      .pipe(upstream.on("error", () => client.destroy()))
      .pipe(client);
  });
  await once(server.listen(socketPath), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return proxy;
}
