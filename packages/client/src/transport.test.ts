import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { FarmUnreachableError } from "@evalfarm/protocol";
import { expect, onTestFinished, test } from "vitest";
import { Transport } from "./transport.ts";

/** A stand-in for a proxy. It answers with each status in turn, drops the connection for a 0, and then falls silent. */
async function standIn(statuses: number[]) {
  const server = createServer(({ socket }, response) => {
    const status = statuses.shift();
    if (status === 0) socket.destroy();
    else if (status) response.writeHead(status).end("<h1>A proxy</h1>");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function serving(statuses: number[], retryForMs: number, ...others: number[][]) {
  const address = (await Promise.all([statuses, ...others].map(standIn))).join(",");
  const transport = new Transport({ address, token: "t", retryForMs });
  onTestFinished(() => transport.close());
  return (options = {}) => transport.send("PUT", "/me", options);
}

test("the first request tries each of several coordinators once", async () => {
  const send = await serving([0, 0], 0, [0, 204]);
  await expect(send()).rejects.toThrow(FarmUnreachableError);
  await send();
});

test("a coordinator that refuses a check-in as unavailable is left for the next", async () => {
  const statuses = [204, 503];
  const send = await serving(statuses, Infinity, [204, 204]);
  await send();
  await send({ singleTryMs: 60_000 });
  await send();
  expect(statuses).toEqual([]);
});

test("once one request to a paused coordinator times out, all move to the next", async () => {
  const send = await serving([204], Infinity, [204, 204]);
  await send();
  await expect(Promise.all([send(), send({ timeoutMs: 50 })])).resolves.toHaveLength(2);
});

test("a 413 from a proxy is reported as the proxy's limit", async () => {
  const send = await serving([413], 0);
  await expect(send()).rejects.toMatchObject({
    status: 413,
    message: expect.stringMatching(/proxy .* too large/),
  });
});

test("an outage is retried only once the farm has answered", async () => {
  const statuses = [502, 204, 502, 0, 204];
  const send = await serving(statuses, Infinity);
  await expect(send()).rejects.toThrow(FarmUnreachableError);
  await send();
  await send();
  expect(statuses).toEqual([]);
});

test("a rate-limited request is retried even where an outage is not", async () => {
  const send = await serving([429, 204, 503, 204], 0);
  await send();
  await expect(send()).rejects.toThrow("answered 503");
});

test("neither a client error nor a single-try request is retried, and an abort ends the retries", async () => {
  const send = await serving([204, 404, 503], Infinity);
  await send();
  await expect(send()).rejects.toThrow("answered 404");
  await expect(send({ singleTryMs: 1000 })).rejects.toThrow("answered 503");
  await expect(send({ signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: "TimeoutError" });
});

test("an upload that is refused early is closed", async () => {
  const send = await serving([403], 0);
  const endless = new Readable({ read: () => endless.push(Buffer.alloc(65_536)) });
  await expect(send({ content: () => endless })).rejects.toThrow("answered 403");
  await expect.poll(() => endless.destroyed).toBe(true);
});
