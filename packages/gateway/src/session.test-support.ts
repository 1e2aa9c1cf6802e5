// For tests: a gateway session on a local port, in front of a mock upstream.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type IncomingHttpHeaders, type ServerResponse, createServer } from "node:http";
import { type AddressInfo, type Server, createServer as createTcpServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { type Ledger, type Reservation, type Settlement, operatorConfigSchema } from "@evalfarm/protocol";
import { onTestFinished } from "vitest";
import { Gateway } from "./gateway.ts";
import type { Session } from "./session.ts";
import { upstreamsOf } from "./upstreams.ts";

export type MockReply =
  | { status?: number; headers?: Record<string, string>; body?: object | string | Uint8Array }
  | ((response: ServerResponse) => unknown);

interface MockUpstream {
  url: string;
  received: { method: string; path: string; headers: IncomingHttpHeaders; body: string; bytes: Buffer }[];
}

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** Sends `replies` in turn, and then repeats the last. */
export async function mockUpstream(replies: MockReply | MockReply[]): Promise<MockUpstream> {
  const received: MockUpstream["received"] = [];
  const server = createServer((request, response) => {
    const reply = [replies].flat()[received.length] ?? [replies].flat().at(-1) ?? {};
    void buffer(request).then((bytes) => {
      const { method = "", url: path = "" } = request;
      received.push({ method, path, headers: request.headers, body: bytes.toString(), bytes });
      if (typeof reply === "function") return void reply(response);
      const { status = 200, headers, body } = reply;
      response.writeHead(status, { "content-type": "application/json", ...headers });
      response.end(typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body));
    });
  });
  return { url: `http://127.0.0.1:${await listen(server)}`, received };
}

/** Opens a session for one upstream, with a ledger that grants every call. */
export async function testSession(
  name: string,
  table: object,
  env: Record<string, string>,
): Promise<{ session: Session; port: number; reservations: Reservation[]; settlements: Settlement[] }> {
  const [reservations, settlements]: [Reservation[], Settlement[]] = [[], []];
  const ledger: Ledger = {
    async post(batch) {
      reservations.push(...batch.reservations);
      settlements.push(...batch.settlements);
      return batch.reservations.map(() => ({ kind: "granted" }));
    },
    reserve: async () => ({ kind: "granted" }),
  };
  const config = operatorConfigSchema.parse({ upstreams: { [name]: table } });
  const gateway = new Gateway(upstreamsOf(config, env), ledger);
  const key = { run: randomUUID(), measurement: "main", version: "00", variant: "v", item: 0, repeat: 1 };
  const session = gateway.open([name], { by: "app", job: { kind: "run", key, execution: randomUUID() } });
  const port = await listen(createTcpServer((socket) => session.accept(socket)));
  onTestFinished(() => session.close().then(() => gateway.close()));
  return { session, port, reservations, settlements };
}
