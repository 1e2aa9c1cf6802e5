import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { posix } from "node:path";
import { unescape } from "node:querystring";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { redactChunks } from "./secrets.ts";
import { type MockReply, mockUpstream, testSession } from "./session.test-support.ts";
import { serviceUrlOf } from "./service-urls.ts";

const KEY = "service/key-0123456789";
const SOON = { "retry-after-ms": "1" };

async function service(replies: MockReply | MockReply[], table: object = {}, base = "/api") {
  const { url, received } = await mockUpstream(replies);
  const written = { api: "http", base_url: url + base, key_env: "KEY", retries: 1, ...table };
  const opened = await testSession("store", written, { KEY });
  // Not fetch, which would normalise the path.
  const start = async (method: string, path: string, body?: string | Buffer, headers = {}) => {
    const sending = request({ host: "127.0.0.1", port: opened.port, method, path: `/store${path}`, headers });
    return ((await once(sending.end(body), "response")) as [IncomingMessage])[0];
  };
  const send = async (...args: Parameters<typeof start>) => {
    const reply = await start(...args);
    return { status: reply.statusCode, headers: reply.headers, bytes: await buffer(reply) };
  };
  return { ...opened, received, start, send };
}

test("a request of any method and body reaches the service with its key, and is traced and limited", async () => {
  const binary = Buffer.from([0xff, 0, 0xc3]);
  const { send, session, received, reservations } = await service(
    [{ status: 201, headers: { etag: "v1" }, body: binary }, { body: { error: "none found" } }],
    { requests_per_minute: 60 },
    "/api?tenant=ours",
  );
  const headers = { "x-own": "1", authorization: "mine", host: "other.test", "x-original-url": "/admin" };
  expect(await send("PUT", "/a%2Fb?tenant=theirs&q=a%26b", binary, headers)).toMatchObject({
    status: 201,
    headers: { etag: "v1" },
    bytes: binary,
  });
  for (const method of ["POST", "PATCH"]) await send(method, "/search", '{"q": 1}');
  for (const method of ["GET", "HEAD", "DELETE"]) await send(method, "");
  await session.close();

  expect(received[0]).toMatchObject({ method: "PUT", path: "/api/a%2Fb?tenant=ours&q=a%26b", bytes: binary });
  expect(received[0]?.headers).toMatchObject({
    "x-own": "1",
    authorization: `Bearer ${KEY}`,
    host: expect.stringMatching(/^127/),
  });
  expect(received[0]?.headers).not.toHaveProperty("x-original-url");
  expect(session.variables).toEqual({ EVALFARM_UPSTREAM_STORE_URL: "http://127.0.0.1:7401/store" });
  expect(session.calls.map(({ method }) => method)).toEqual(received.map(({ method }) => method));
  expect(session.calls[1]).toMatchObject({
    path: "/search",
    request: { q: 1 },
    response: { error: "none found" },
  });
  expect([session.fault, session.totals.usage]).toEqual([undefined, null]);
  expect(reservations).toMatchObject(Array(6).fill({ limits: { requests_per_minute: 60 }, cost_usd: 0 }));
});

test("a path that could lead outside the base URL is refused unsent", async () => {
  const { send, received } = await service({});
  const paths =
    "/../x /.. /%2e%2E/x /a/..%2f..%2fx /%252e%252e/x /..;/x /..\\x /%c0%ae%c0%ae/x /%ef%bc%8e./x";
  for (const path of paths.split(" ")) expect([path, (await send("GET", path)).status]).toEqual([path, 403]);
  expect(received).toEqual([]);
  expect((await send("GET", "/wait..what/.well-known/100%25")).status).toBe(200);
});

test("however often a server decodes a path that was let through, it stays under the base URL", () => {
  const unit = fc.constantFrom(..."/ / . .. %2e %2f %5c \\ %25 2e # @ a".split(" "));
  let passed = 0;
  const property = fc.property(fc.string({ unit, maxLength: 8 }), (rest) => {
    const url = serviceUrlOf(new URL("http://store.test/api/"), `/${rest}`, "");
    if (!url) return;
    passed++;
    expect(url.origin).toBe("http://store.test");
    for (let [path, round] = [url.pathname, 0]; round < 6; path = unescape(path), round++) {
      expect(posix.normalize(path.replaceAll("\\", "/"))).toMatch(/^\/api(\/|$)/);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  expect(passed).toBeGreaterThan(300);
});

test("credentials are redacted from a reply's headers and body, even a compressed one", async () => {
  const token = "header-token-0123456789";
  const body = gzipSync(`${KEY} ${encodeURIComponent(KEY)} ${token} application/json`);
  const { send, session } = await service(
    { headers: { "x-echo": KEY, "content-encoding": "gzip" }, body },
    { headers: { "x-api-token": `Bearer ${token}`, accept: "application/json" } },
  );
  const { headers, bytes } = await send("GET", "/echo");
  await session.close();
  expect([headers["x-echo"], bytes.toString()]).toEqual(["[key]", "[key] [key] [key] application/json"]);
  expect(session.calls[0]?.response).toBe(bytes.toString());
});

test("a secret is redacted wherever chunks divide it", async () => {
  const whole = Buffer.from(`é${KEY}serv${KEY}service/`);
  for (let cut = 0; cut < whole.length; cut++) {
    const chunks = Readable.from([whole.subarray(0, cut), whole.subarray(cut)]);
    expect(await text(Readable.from(redactChunks(chunks, [KEY])))).toBe("é[key]serv[key]service/");
  }
});

test("a stream arrives as it comes, and one that breaks off is the service's fault", async () => {
  let breakOff = () => {};
  const { start, session } = await service((response) => {
    response.write("data: 1\n\n");
    breakOff = () => response.destroy();
  });
  const reply = (await start("GET", "/events")).on("error", () => {});
  expect(String(await once(reply, "data"))).toBe("data: 1\n\n");
  breakOff();
  await new Promise((resolve) => reply.once("close", resolve));
  await session.close();
  expect(session.fault?.outcome).toBe("retry");
});

test("a redirect is followed or passed on only under the base URL", async () => {
  const to = (status: number, location: string) => ({ status, headers: { location } });
  const { send, session, received } = await service(
    [to(307, "/api/b/"), to(303, "../c?d"), to(307, "/api-admin")],
    { follow_redirects: true },
  );
  expect((await send("POST", "/b", "x")).headers.location).toBe("http://127.0.0.1:7401/store/c?d");
  expect((await send("GET", "/c")).status).toBe(502);
  await session.close();
  expect(received.map(({ path }) => path)).toEqual(["/api/b", "/api/b/", "/api/c"]);
  expect(session.fault).toMatchObject({ outcome: "error", message: expect.stringContaining("redirect") });
});

test.for<[string, number, object, number, number, string?]>([
  ["POST", 400, {}, 400, 1],
  ["GET", 403, {}, 403, 1],
  ["GET", 404, {}, 404, 1],
  ["GET", 401, { key_env: "" }, 401, 1],
  ["GET", 401, {}, 502, 1, "halt"],
  ["POST", 429, {}, 502, 5, "error"],
  ["POST", 503, {}, 502, 2, "error"],
  ["GET", 500, {}, 502, 2, "error"],
  ["POST", 500, {}, 502, 1, "retry"],
])(
  "%s answered %i, with %j, gives the app %i after %i tries",
  async ([method, status, table, ...expected]) => {
    const { send, session, received } = await service(
      { status, headers: SOON, body: "billing error" },
      table,
    );
    const reply = await send(method, "/x");
    await session.close();
    expect([reply.status, received.length, session.fault?.outcome].filter(Boolean)).toEqual(expected);
  },
);

test("a fault is cancelled by the app's own retry of that request, and by no other", async () => {
  const { send, session } = await service([{ status: 500 }, {}]);
  for (const body of ["a", "b"]) await send("POST", "/x", body);
  expect(session.fault).toBeDefined();
  await send("POST", "/x", "a");
  await session.close();
  expect(session.fault).toBeUndefined();
});
