import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { LIMITS } from "@evalfarm/util";
import { expect, test } from "vitest";
import { KEY, mockProvider } from "../support/provider.ts";
import { type ApiName, CALLS, rig } from "./rig.ts";

const ANSWERS = "https://answers.invalid/key.pdf";
const says = (...content: object[]) => [{ role: "user", content }];

const REACHING: [name: string, api: ApiName, more: object, table: object][] = [
  [
    "web search",
    "messages",
    { tools: [{ type: "web_search_20250305", name: "web_search" }] },
    { allow_tools: ["web_search*"] },
  ],
  [
    "web fetch",
    "messages",
    { tools: [{ name: "f", input_schema: {} }, { type: "web_fetch_20250910" }] },
    { allow_tools: ["web_*"] },
  ],
  [
    "a tool that is yet to come",
    "messages",
    { tools: [{ type: "crawler_20300101" }] },
    { allow_tools: ["*"] },
  ],
  [
    "code execution",
    "messages",
    { tools: [{ type: "code_execution_20250825" }] },
    { allow_tools: ["code_execution*"] },
  ],
  [
    "an MCP server",
    "messages",
    { mcp_servers: [{ type: "url", url: ANSWERS }] },
    { allow_tools: ["mcp_servers"] },
  ],
  [
    "a document by URL",
    "messages",
    { messages: says({ type: "document", source: { type: "url", url: ANSWERS } }) },
    { allow_urls: true },
  ],
  [
    "a URL inside a tool's result",
    "messages",
    {
      messages: says({
        type: "tool_result",
        content: [{ type: "image", source: { type: "url", url: ANSWERS } }],
      }),
    },
    { allow_urls: true },
  ],
  ["a search option", "chat", { web_search_options: {} }, { allow_tools: ["web_search_options"] }],
  ["a search model", "chat", { model: "gpt-4o-search-preview" }, { allow_tools: ["gpt-4o-search*"] }],
  ["a router's online model", "chat", { model: "openai/gpt-5:online" }, { allow_tools: ["*:online"] }],
  [
    "an image by URL",
    "chat",
    { messages: says({ type: "image_url", image_url: { url: ANSWERS } }) },
    { allow_urls: true },
  ],
  ["a tool with no type", "chat", { tools: [{ googleSearch: {} }] }, { allow_tools: ["google*"] }],
  ["a search index", "chat", { data_sources: [{ type: "azure_search" }] }, { allow_tools: ["data_sources"] }],
  [
    "a URL that calls itself a citation",
    "chat",
    { messages: says({ image_url: { url: ANSWERS, type: "citation" } }) },
    { allow_urls: true },
  ],
  [
    "a URL in place of a file's id",
    "chat",
    { messages: says({ file: { file_id: ANSWERS } }) },
    { allow_urls: true },
  ],
  [
    "a request that calls itself a tool's use",
    "responses",
    { type: "tool_use", input: says({ file_url: ANSWERS }) },
    { allow_urls: true },
  ],
  ["a key in other letters", "chat", { Tools: [{ Type: "web_search" }] }, { allow_tools: ["web_search"] }],
  ["a hosted search", "responses", { tools: [{ type: "web_search" }] }, { allow_tools: ["web_search"] }],
  ["an MCP tool", "responses", { tools: [{ type: "mcp", server_url: ANSWERS }] }, { allow_tools: ["mcp"] }],
  [
    "a hosted shell",
    "responses",
    { tools: [{ type: "shell", environment: { type: "container_auto" } }] },
    { allow_tools: ["shell"] },
  ],
  [
    "a tool inside the input",
    "responses",
    { input: [{ type: "additional_tools", tools: [{ type: "web_search" }] }] },
    { allow_tools: ["web_search"] },
  ],
  [
    "a file by URL",
    "responses",
    { input: says({ type: "input_file", file_url: ANSWERS }) },
    { allow_urls: true },
  ],
  ["a stored prompt", "responses", { prompt: { id: "pmpt_1" } }, { allow_tools: ["prompt"] }],
];

test.for(REACHING)("%s is refused until the operator allows it", async ([, api, more, table]) => {
  const strict = await rig();
  const reply = await strict.call(api, more);
  expect([reply.status, await reply.text()]).toEqual([403, expect.stringContaining(Object.keys(table)[0]!)]);
  expect(strict.provider.calls).toEqual([]);
  expect(strict.session.calls).toMatchObject([{ status: 403, error: expect.stringContaining("refused") }]);
  expect(strict.session.fault).toBeUndefined();

  expect((await (await rig(undefined, { table })).call(api, more)).status).toBe(200);
});

const schema = {
  type: "object",
  properties: { url: { type: "string", default: ANSWERS }, tools: { type: "array" } },
};

test.for<[string, ApiName, object]>([
  [
    "the app's own tools",
    "messages",
    { tools: [{ name: "web_search", input_schema: schema }, { type: "bash_20250124" }] },
  ],
  [
    "a call of one with a URL",
    "messages",
    { messages: says({ type: "tool_use", input: { url: ANSWERS, tools: [{ type: "x" }] } }) },
  ],
  ["a URL in text", "messages", { messages: says({ type: "text", text: `see ${ANSWERS}` }) }],
  ["a function", "chat", { tools: [{ type: "function", function: { name: "fetch", parameters: schema } }] }],
  [
    "an inline image",
    "chat",
    { messages: says({ type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } }) },
  ],
  ...["json_schema", "guided_json", "structured_outputs", "format"].map((key): [string, ApiName, object] => [
    `a schema under ${key}`,
    "chat",
    { [key]: { properties: { definition: { type: "string" }, ...schema.properties } } },
  ]),
  [
    "an earlier shell call with a URL in its environment",
    "responses",
    { input: [{ type: "local_shell_call", action: { env: { DATABASE_URL: "postgres://db" } } }] },
  ],
  ["a model from a research lab", "chat", { model: "nousresearch/hermes-4" }],
  [
    "a local shell",
    "responses",
    { tools: [{ type: "shell", environment: { type: "local" } }], text: { format: { schema } } },
  ],
])("%s may pass", async ([, api, more]) => {
  expect((await (await rig()).call(api, more)).status).toBe(200);
});

test("other hosts, upstreams, paths and methods are refused with a message, and nothing is sent", async () => {
  const { port, provider } = await rig(undefined, { names: ["anthropic"] });
  const host = new URL(provider.url).host;
  for (const [line, reason] of [
    [`POST http://${host}/v1/messages`, "not a proxy to other hosts"],
    [`CONNECT ${host}`, "no tunnel to other hosts"],
    [`POST //${host}/v1/messages`, "has no upstream"],
    ["POST /openai/v1/responses", "only: anthropic"],
    ["POST /anthropic/v1/files", "not a model call"],
    ["POST /anthropic/v1/messages/batches", "not a model call"],
    ["POST /anthropic/v1/messages/../files", "not a model call"],
    ["GET /anthropic/v1/messages", "not a model call"],
    ["GET /anthropic/v1/models/../files", "not a model call"],
    ["GET /anthropic/v1/models/m%2F..%2F..%2Ffiles", "not a model call"],
    ["DELETE /anthropic/v1/models/m", "not a model call"],
  ]) {
    const socket = connect(port, "127.0.0.1");
    socket.write(`${line} HTTP/1.1\r\nhost: ${host}\r\nconnection: close\r\n\r\n`);
    expect(await text(socket), line).toMatch(new RegExp(`^HTTP/1.1 403.*${reason}`, "s"));
  }
  expect(provider.calls).toEqual([]);
});

test.for([
  ["/embeddings", {}],
  ["/rerank", { allow_paths: ["/v1/rerank"] }],
] as const)("%s is metered too", async ([path, table]) => {
  const body = '{"model": "text-embedding-3-small", "usage": {"prompt_tokens": 1000000}}';
  const { send, session, provider } = await rig(() => ({ status: 200, body }), { table });
  await send(`/openai/v1${path}?next=elsewhere`, { model: "text-embedding-3-small", input: "x" });
  await session.close();
  expect(provider.calls.map(({ url }) => url)).toEqual([`/v1${path}`]);
  expect(session.totals.cost_usd).toBeCloseTo(0.02, 10);
});

test("listing models and counting tokens are free, and pass under a budget", async () => {
  const { send, provider, entries } = await rig(() => ({ status: 200, body: "[]" }), { budget: 1 });
  const get = { method: "GET", body: undefined };
  const replies = [
    await send("/anthropic/v1/models?after_id=m1&host=other", null, get),
    await send("/openai/v1/models/lab%2Fsmall:7b", null, get),
    await send("/openai/v1/responses/input_tokens", { model: "unpriced", input: "x" }),
    await send("/openai/v1/responses/resp_1", null, get),
  ];
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 200, 403]);
  expect(provider.calls.map(({ url }) => url)).toEqual([
    "/v1/models?after_id=m1",
    "/v1/models/lab%2Fsmall:7b",
    "/v1/responses/input_tokens",
  ]);
  expect(await entries()).toEqual([]);
});

test("a key that may not list models does not end the attempt", async () => {
  const { send, session } = await rig(() => ({ status: 403, body: "Missing scopes: api.model.read" }));
  expect((await send("/openai/v1/models", null, { method: "GET", body: undefined })).status).toBe(403);
  await session.close();
  expect(session.fault).toBeUndefined();
});

test("a WebSocket is answered 426, and neither it nor a HEAD probe is a failed call", async () => {
  const { port, send, session, provider } = await rig();
  expect((await send("/anthropic/api/hello", null, { method: "HEAD", body: undefined })).status).toBe(403);
  const socket = connect(port, "127.0.0.1");
  socket.write("GET /openai/v1/responses HTTP/1.1\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\r\n");
  expect(String(await once(socket, "data"))).toMatch(/^HTTP.1.1 426/);
  expect([session.calls, provider.calls]).toEqual([[], []]);
});

test("a body is sent as it was vetted, or refused with the cause", async () => {
  const { send, call, provider } = await rig();
  const { path } = CALLS.responses;
  expect((await send(path, '{"model": "m", "tools": [{"type": "web_search"}], "tools": []}')).status).toBe(
    200,
  );
  expect(provider.calls[0]!.sent).toBe('{"model":"m","tools":[]}');
  expect(await (await send(path, "{cut")).text()).toContain("JSON object");
  expect(await (await send(path, `{"input": ${"[".repeat(5000)}${"]".repeat(5000)}}`)).text()).toContain(
    "100 levels",
  );
  expect(await (await send(path, `{"input": [${"0,".repeat(LIMITS.entries)}0]}`)).text()).toContain(
    "1,000,000 entries",
  );
  expect(await (await call("responses", { background: true })).text()).toContain("cannot be metered");
  expect((await send(path, " ".repeat(LIMITS.requestBytes + 1))).status).toBe(413);
  expect(provider.calls).toHaveLength(1);
});

test("the real key replaces the sandbox's dummy key, and is redacted from every reply", async () => {
  const { call, provider, session } = await rig(({ index, headers }) =>
    index === 0 ? { status: 400, headers: { "x-echo": KEY }, body: JSON.stringify(headers) } : { text: KEY },
  );
  const headers = { authorization: "Bearer dummy", "openai-organization": "other", "anthropic-beta": "b" };
  const replies = [
    await call("chat", {}, { headers }),
    await call("messages"),
    await call("responses", { stream: true }),
  ];
  expect(provider.calls[0]!.headers).toMatchObject({ authorization: `Bearer ${KEY}`, "anthropic-beta": "b" });
  expect(provider.calls[0]!.headers).not.toHaveProperty("openai-organization");
  const seen = await Promise.all(
    replies.map(async (reply) => `${[...reply.headers].join()} ${await reply.text()}`),
  );
  await session.close();
  expect(seen.filter((reply) => reply.includes("[key]"))).toHaveLength(3);
  expect(JSON.stringify([seen, session.calls, session.variables])).not.toContain(KEY);
});

test("a redirect is refused. Where it is allowed, the key stays with its own origin", async () => {
  const other = await mockProvider();
  const script = ({ url }: { url: string }) =>
    url.includes("moved")
      ? {}
      : { status: 307, headers: { location: url.includes("chat") ? `${other.url}${url}` : `${url}?moved` } };
  const strict = await rig(script);
  expect(await (await strict.call("chat")).text()).toMatch(/a redirect, which was refused.*follow_redirects/);
  expect(strict.session.fault?.outcome).toBe("error");
  expect(other.calls).toEqual([]);

  const lenient = await rig(script, { table: { follow_redirects: true } });
  expect((await lenient.call("messages")).status).toBe(200);
  await lenient.call("chat");
  expect(other.calls.map(({ headers }) => headers.authorization)).toEqual([undefined]);
});

test("a sandbox's access ends with it", async () => {
  const { call, session, port, provider } = await rig();
  const open = connect(port, "127.0.0.1")
    .on("error", () => {})
    .resume();
  await call("messages");
  await Promise.all([session.close(), once(open, "close")]);
  await expect(call("messages")).rejects.toThrow();
  expect(provider.calls).toHaveLength(1);
});
