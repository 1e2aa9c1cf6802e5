// What Azure, Bedrock, Gemini and Vertex need beyond the conformance suite.
import { createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:http2";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { operatorConfigSchema, wasFiltered } from "@evalfarm/protocol";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { CLOUD_WIRES, chunkOf, eventStreamMessage } from "../../../examples/mock-provider/cloud-wire.ts";
import { WIRES } from "../../../examples/mock-provider/wire.ts";
import { type MockReply, mockUpstream, testSession } from "./session.test-support.ts";
import { type Upstream, readUpstreams, upstreamsOf } from "./upstreams.ts";

const ANSWER = {
  model: "claude-haiku-4-5-20251001",
  text: "Hello there",
  call: { id: "t1", name: "find", input: { url: "https://shop.test" } },
  usage: { input: 1000, output: 100, cacheRead: 2000, cacheWrite: 0, reasoning: 40 },
  isTruncated: false,
};
const CLAUDE = "global.anthropic.claude-haiku-4-5-20251001-v1:0";
const EVENT_STREAM = "application/vnd.amazon.eventstream";
const PROJECT = "/v1/projects/p/locations/us-east5";
const KEY = "the-real-key-0123456789";
const SESSION_TOKEN = "fake-session-token-0123456789";

// No credential chain may reach a developer's files or a metadata server.
beforeEach(() => {
  for (const name of Object.keys(process.env)) if (/^(AWS|GOOGLE)_/.test(name)) vi.stubEnv(name, undefined);
  for (const name of ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"]) {
    vi.stubEnv(name, "/nonexistent");
  }
  vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true").stubEnv("METADATA_SERVER_DETECTION", "none");
});
afterEach(() => vi.unstubAllEnvs());

function stubFile(variable: string, text: string) {
  const folder = mkdtempSync(join(tmpdir(), "evalfarm-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "file"), text);
  vi.stubEnv(variable, join(folder, "file"));
}

/** `name` is a built-in upstream's, unless the table has another `api`. */
async function upstream(name: string, replies: MockReply | MockReply[], base = "", table: object = {}) {
  const { url, received } = await mockUpstream(replies);
  const written = { base_url: url + base, key_env: "KEY", retries: 0, ...table };
  const opened = await testSession(name, written, { KEY, AWS_REGION: "eu-west-3" });
  /** Also closes the session, so that its calls are final. */
  const post = async (path: string, body: object = {}) => {
    const init = { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(`http://127.0.0.1:${opened.port}/${name}${path}`, init);
    const sent = await response.text().catch(() => "");
    await opened.session.close();
    return { status: response.status, headers: response.headers, sent, call: opened.session.calls.at(-1)! };
  };
  return { ...opened, received, post };
}

const streamOf = (...messages: (string | Uint8Array)[]): MockReply => ({
  headers: { "content-type": EVENT_STREAM },
  body: Buffer.concat(messages.map((message) => Buffer.from(message))),
});

test.for([
  ["gemini", { GOOGLE_API_KEY: "k" }, "https://generativelanguage.googleapis.com/v1beta"],
  [
    "gemini",
    { GOOGLE_GENAI_USE_VERTEXAI: "True", GOOGLE_CLOUD_PROJECT: "p", GOOGLE_CLOUD_LOCATION: "us-east5" },
    "https://us-east5-aiplatform.googleapis.com/v1beta1/projects/p/locations/us-east5/publishers/google",
  ],
  ["gemini", { GOOGLE_GENAI_USE_ENTERPRISE: "1" }, "GOOGLE_CLOUD_PROJECT is not set where the worker runs"],
  ["bedrock", { AWS_DEFAULT_REGION: "eu-west-3" }, "https://bedrock-runtime.eu-west-3.amazonaws.com/"],
  ["bedrock", {}, "AWS_REGION is not set where the worker runs"],
  [
    "azure",
    { AZURE_OPENAI_ENDPOINT: "https://r.test/", AZURE_OPENAI_API_KEY: "k" },
    "https://r.test/openai/v1",
  ],
] as const)("the built-in %s upstream reads %j", ([name, env, expected]) => {
  const found = upstreamsOf(operatorConfigSchema.parse({}), env).get(name)!;
  expect(typeof found === "string" ? found : found.url.href).toBe(expected);
});

test.for([
  [{}, "us-west-2"],
  [{ AWS_PROFILE: "lab" }, "eu-west-3"],
  [{ AWS_PROFILE: "lab", AWS_DEFAULT_REGION: "ap-south-1" }, "ap-south-1"],
] as const)("with AWS profiles and %j, Bedrock's region is %s", async ([env, region]) => {
  stubFile("AWS_CONFIG_FILE", "[default]\nregion = us-west-2\n[profile lab]\nregion = eu-west-3");
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  expect((await readUpstreams(operatorConfigSchema.parse({}))).get("bedrock")).toMatchObject({
    url: { hostname: `bedrock-runtime.${region}.amazonaws.com` },
    variables: { AWS_REGION: region },
  });
});

test("an operator's upstream that has a built-in's name and another API inherits nothing from it", () => {
  const upstreams = { gemini: { api: "openai", base_url: "http://router.test/v1" } };
  expect(
    upstreamsOf(operatorConfigSchema.parse({ upstreams }), { GEMINI_API_KEY: "k" }).get("gemini"),
  ).toMatchObject({
    key: null,
    priceList: undefined,
  });
});

test("a Bedrock request is signed outside the sandbox, and the session's token is redacted", async () => {
  vi.stubEnv("AWS_ACCESS_KEY_ID", "AKIDFAKE").stubEnv("AWS_SECRET_ACCESS_KEY", "fake-secret");
  vi.stubEnv("AWS_SESSION_TOKEN", SESSION_TOKEN);
  const reply = { status: 400, body: { message: `Bad token ${SESSION_TOKEN}` } };
  const { post, received, session } = await upstream("bedrock", reply, "", { key_env: undefined });
  expect((await post("/model/m%3A0/converse")).sent).toBe('{"message":"Bad token [key]"}');

  // The signature, as AWS's own specification derives it.
  const { headers, body } = received[0]!;
  const [, scope = "", names = "", signature] =
    /^AWS4-HMAC-SHA256 Credential=AKIDFAKE\/(.+), SignedHeaders=(.+), Signature=(.+)$/.exec(
      headers.authorization!,
    )!;
  const hash = (data: string) => createHash("sha256").update(data).digest("hex");
  const signed = names.split(";").map((name) => `${name}:${String(headers[name])}\n`);
  const canonical = ["POST", "/model/m%253A0/converse", "", signed.join(""), names, hash(body)].join("\n");
  const toSign = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hash(canonical)].join("\n");
  const derived = [...scope.split("/"), toSign].reduce(
    (key, part) => createHmac("sha256", key).update(part).digest(),
    Buffer.from("AWS4fake-secret"),
  );
  expect([scope.slice(9), signature]).toEqual(["eu-west-3/bedrock/aws4_request", derived.toString("hex")]);
  expect(headers["x-amz-security-token"]).toBe(SESSION_TOKEN);
  expect(JSON.stringify(session.variables)).not.toMatch(/fake/i);
});

test("Vertex gets a token from Google's credential chain, and only once it is called", async () => {
  const issuer = await mockUpstream({ body: { access_token: "fake-access-token", expires_in: 3600 } });
  const account = {
    type: "external_account_authorized_user",
    audience: "fake",
    client_id: "fake",
    client_secret: "fake",
    refresh_token: "fake",
    token_url: issuer.url,
  };
  stubFile("GOOGLE_APPLICATION_CREDENTIALS", JSON.stringify(account));
  vi.stubEnv("GOOGLE_CLOUD_PROJECT", "p").stubEnv("NO_PROXY", "127.0.0.1");
  const reply = { body: CLOUD_WIRES.gemini.whole(ANSWER) };
  const { post, received } = await upstream("gemini", reply, PROJECT, { key_env: undefined });
  expect(issuer.received).toEqual([]);
  await post("/v1beta1/projects/other/locations/global/publishers/google/models/m:generateContent");
  expect(received).toMatchObject([
    {
      path: `${PROJECT}/publishers/google/models/m:generateContent`,
      headers: { authorization: "Bearer fake-access-token" },
    },
  ]);
});

test.for([
  ["bedrock", "", "/model/m/converse", /no usable AWS credentials/],
  ["gemini", PROJECT, "/models/m:generateContent", /no usable Google Cloud credentials/],
] as const)(
  "%s without credentials stops the run, unsent and unbilled",
  async ([name, base, path, message]) => {
    const { post, received, session, settlements } = await upstream(name, {}, base, { key_env: undefined });
    await post(path);
    expect([received, settlements[0]?.charge]).toEqual([[], null]);
    expect(session.fault).toEqual({ outcome: "halt", message: expect.stringMatching(message) });
  },
);

test("Claude on Vertex takes Anthropic's own requests", async () => {
  const { post, received } = await upstream("anthropic", { body: WIRES.messages.whole(ANSWER) }, PROJECT);
  await post("/v1/messages?beta=true", { model: "claude-haiku-4-5@20251001", max_tokens: 5, stream: true });
  expect(received[0]).toMatchObject({
    path: `${PROJECT}/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict`,
    body: '{"anthropic_version":"vertex-2023-10-16","max_tokens":5,"stream":true}',
  });
});

test("AnthropicVertex's requests go to the upstream's own project, and are metered", async () => {
  const { post, received } = await upstream("anthropic", { body: WIRES.messages.whole(ANSWER) }, PROJECT);
  const model = "publishers/anthropic/models/claude-haiku-4-5@20251001:rawPredict";
  const { call } = await post(`/v1/projects/other/locations/eu/${model}`, { model: "other", max_tokens: 5 });
  expect(received).toMatchObject([
    { path: `${PROJECT}/${model}`, body: expect.not.stringContaining("other") },
  ]);
  expect(call).toMatchObject({ path: "/messages", model: { asked: "claude-haiku-4-5@20251001" } });
  expect(call.cost_usd).toBeGreaterThan(0);
});

test.for([
  ["gemini", "", 200],
  ["anthropic", PROJECT, 200],
  ["anthropic", "", 403],
] as const)(
  "with %s at %j, a request for Google's credentials gets %d, and never a real one",
  async ([name, base, status]) => {
    const { session, port, received } = await upstream(name, {}, base);
    const url = `http://127.0.0.1:${port}/computeMetadata/v1/instance/service-accounts/default/token?scopes=a`;
    const response = await fetch(url, { headers: { "Metadata-Flavor": "Google" } });
    const { access_token } = (await response.json()) as { access_token?: string };
    expect([response.status, received]).toEqual([status, []]);
    const { GCE_METADATA_HOST: host, GCE_METADATA_IP: ip } = session.variables;
    const expected = ["evalfarm-dummy-key", "127.0.0.1:7401", "127.0.0.1:7401"];
    expect([access_token, host, ip]).toEqual(expected.map((value) => (status === 200 ? value : undefined)));
  },
);

test("the Gemini API's embedding requests are translated for Vertex, and so are the replies", async () => {
  const predictions = [{ embeddings: { values: [1, 2], statistics: { token_count: 3 } } }];
  const { post, received } = await upstream("gemini", { body: { predictions } }, PROJECT);
  const requests = [
    { content: { parts: [{ text: "hi" }] }, taskType: "CLUSTERING", output_dimensionality: 2 },
  ];
  const { sent, call } = await post("/v1beta/models/text-embedding-005:batchEmbedContents", { requests });
  expect(received[0]).toMatchObject({
    path: expect.stringMatching(/text-embedding-005:predict$/),
    body: '{"instances":[{"content":"hi","task_type":"CLUSTERING"}],"parameters":{"outputDimensionality":2}}',
  });
  expect(JSON.parse(sent).embeddings).toEqual([{ values: [1, 2] }]);
  expect(call).toMatchObject({ usage: { input_tokens: 3 }, estimated: false });
});

test("a batch for Gemini's embedding models on Vertex keeps its settings and its images", async () => {
  const { post, received } = await upstream("gemini", { body: { embeddings: [] } }, PROJECT);
  const content = { parts: [{ inlineData: { data: "aGk=" } }] };
  const forVertex = { content, embedContentConfig: { outputDimensionality: 2 } };
  const requests = [forVertex, { model: "models/gemini-embedding-2", content, outputDimensionality: 2 }];
  await post("/models/gemini-embedding-2:batchEmbedContents", { requests });
  expect(received[0]!.path).toMatch(/:batchEmbedContents$/);
  expect(JSON.parse(received[0]!.body)).toEqual({ requests: [forVertex, forVertex] });
});

test.for([
  ["gemini-3.5-flash", "global", 0.0015],
  ["gemini-3.5-flash", "us", 0.00165],
  ["models/gemini-2.5-flash", "us-east5", 0.0003],
  ["gemini-3.1-pro-preview", "us-east5", 0.002],
  ["claude-haiku-4-5-20251001", "us-east5", 0.0011],
  ["claude-sonnet-4-20250514", "us-east5", 0.003],
] as const)("1,000 tokens into %s on Vertex in %s cost $%d", async ([model, location, cost]) => {
  const isClaude = model.startsWith("claude");
  const body = isClaude
    ? { model, content: [], usage: { input_tokens: 1000, output_tokens: 0 } }
    : { modelVersion: model, usageMetadata: { promptTokenCount: 1000, trafficType: "ON_DEMAND" } };
  const base = PROJECT.replace("us-east5", location);
  const { post } = await upstream(isClaude ? "anthropic" : "gemini", { body }, base);
  const { call } = await post(isClaude ? "/messages" : "/models/m:generateContent", { model });
  expect(call.cost_usd).toBeCloseTo(cost, 8);
});

test("a missing permission for Claude on Vertex stops the run", async () => {
  const { post, session } = await upstream("anthropic", google(403, "Permission denied"), PROJECT);
  await post("/messages", { model: "m" });
  expect(session.fault?.outcome).toBe("halt");
});

test("a stream on another of Bedrock's tiers is not billed at the standard rate", async () => {
  const events = CLOUD_WIRES.invoke.events(ANSWER);
  const { post } = await upstream("bedrock", (response) =>
    response
      .writeHead(200, { "content-type": EVENT_STREAM, "x-amzn-bedrock-service-tier": "reserved" })
      .end(Buffer.concat(events)),
  );
  const { call } = await post(`/model/${CLAUDE}/invoke-with-response-stream`);
  expect(call).toMatchObject({ cost_usd: null, estimated: false });
});

test.for(["MODEL_ARMOR", "IMAGE_SAFETY"])("Gemini's %s is a filter", async (finishReason) => {
  const { post } = await upstream("gemini", { body: { candidates: [{ finishReason }] } });
  expect(wasFiltered((await post("/models/m:generateContent")).call)).toBe(true);
});

const AS_AZURE = "/openai/deployments/prod/chat/completions?api-version=2024-10-21";
const AS_OPENAI = "/v1/chat/completions";

test.for([
  ["azure", "", AS_AZURE, AS_AZURE],
  ["azure", "", AS_OPENAI, "/openai/v1/chat/completions"],
  ["azure", "", "/openai/responses?api-version=2025-04-01-preview", "/openai/v1/responses"],
  ["openai", "/openai/v1", `/v1${AS_AZURE}`, AS_AZURE],
  ["openai", "/openai?api-version=2024-10-21", AS_OPENAI, AS_AZURE],
  ["openai", "/openai/deployments/prod?api-version=2024-10-21", AS_OPENAI, AS_AZURE],
  ["openai", "/openai/deployments/prod", AS_AZURE.replace("prod", "other"), AS_AZURE],
] as const)(
  "api = %s with the base path %j takes %s as %s, for a deployment",
  async ([api, base, path, expected]) => {
    const reply = { body: { ...WIRES.chat.whole(ANSWER), output: [] } };
    const { post, received, session } = await upstream("own", reply, base, { api, key_header: "api-key" });
    expect((await post(path, { model: "prod" })).call.model).toMatchObject({ is_deployment: true });
    expect(received).toMatchObject([{ path: expected, headers: { "api-key": KEY } }]);
    expect(session.variables).toHaveProperty("AZURE_OPENAI_ENDPOINT");
  },
);

test.for([
  ["gpt-5-mini-2025-08-07", true],
  ["home-made", false],
] as const)(
  "a deployment is reserved high, until a reply names its model as %s",
  async ([model, isListed]) => {
    const { session, reservations } = await upstream("azure", {
      body: WIRES.chat.whole({ ...ANSWER, model }),
    });
    const call = () => session.send({ method: "POST", url: `/azure${AS_AZURE}`, headers: {} }, "{}");
    await call();
    await call();
    const [first, second] = reservations.map(({ cost_usd }) => cost_usd);
    expect(first).toBeGreaterThan(0.4);
    expect(second).toEqual(isListed ? expect.closeTo(0.008, 3) : null);
  },
);

test("Azure's client can call a server that has no deployments", async () => {
  const { post, received } = await upstream("openai", { body: WIRES.chat.whole(ANSWER) }, "/v1");
  expect((await post(AS_AZURE, { model: "other" })).call.model).not.toHaveProperty("is_deployment");
  expect(received).toMatchObject([{ path: AS_OPENAI, body: '{"model":"prod"}' }]);
});

const METRICS = { "amazon-bedrock-invocationMetrics": { inputTokenCount: 1000, outputTokenCount: 100 } };
const CACHED = { input_tokens: 1000, input_tokens_cache_read: 2000, output_tokens: 100 };
const LLAMA = "/model/meta.llama3-1-8b-instruct-v1:0";
const FLASH = { ...ANSWER, model: "gemini-2.5-flash" };

test.for<[string, string, MockReply, object, number]>([
  [
    "bedrock",
    `/model/${CLAUDE}/converse-stream`,
    streamOf(...CLOUD_WIRES.converse.events(ANSWER)),
    CACHED,
    0.0017,
  ],
  ["bedrock", `/model/${CLAUDE}/invoke`, { body: WIRES.messages.whole(ANSWER) }, CACHED, 0.0017],
  [
    "bedrock",
    `/model/${CLAUDE.replace("global", "us")}/invoke-with-response-stream`,
    streamOf(...CLOUD_WIRES.invoke.events(ANSWER)),
    CACHED,
    0.00187,
  ],
  [
    "bedrock",
    `${LLAMA}/invoke`,
    {
      headers: { "x-amzn-bedrock-input-token-count": "1000", "x-amzn-bedrock-output-token-count": "100" },
      body: { generation: "Hello there", stop_reason: "stop" },
    },
    { total_tokens: 1100 },
    0.000242,
  ],
  [
    "bedrock",
    `${LLAMA}/invoke-with-response-stream`,
    streamOf(
      chunkOf({ generation: "Hello " }),
      chunkOf({ generation: "there", stop_reason: "stop", ...METRICS }),
    ),
    { total_tokens: 1100 },
    0.000242,
  ],
  [
    "gemini",
    "/v1beta/models/gemini-2.5-flash:streamGenerateContent",
    { body: CLOUD_WIRES.gemini.events(FLASH).map((event) => JSON.parse(event.slice("data:".length))) },
    { ...CACHED, reasoning_tokens: 40 },
    0.00061,
  ],
])("%s: %s is metered, priced and traced whole", async ([name, path, reply, usage, cost]) => {
  const { call } = await (await upstream(name, reply)).post(path);
  expect(call).toMatchObject({ usage, cost_usd: expect.closeTo(cost, 8), estimated: false, error: null });
  expect(JSON.stringify(call.response)).toContain('"Hello there"');
});

test("Bedrock's stream is relayed unchanged however it is divided, but for the key", async () => {
  const wireOf = (text: string) => Buffer.concat(CLOUD_WIRES.invoke.events({ ...ANSWER, text }));
  const { provider } = upstreamsOf(operatorConfigSchema.parse({}), { AWS_REGION: "r" }).get(
    "bedrock",
  ) as Upstream;
  const wire = wireOf(`é ${KEY}`);
  for (const size of [1, 3, 100, wire.length]) {
    const decode = await provider.framing.decoder((text) => text.replaceAll(KEY, "[key]"));
    const frames = Array.from({ length: Math.ceil(wire.length / size) }, (_, index) => [
      ...decode(wire.subarray(index * size, (index + 1) * size)),
    ]).flat();
    expect(Buffer.concat(frames.flatMap((frame) => ("wire" in frame ? frame.wire : [])))).toEqual(
      wireOf("é [key]"),
    );
  }
});

test("a client that speaks only HTTP/2, as AWS's does, gets the whole of a long reply", async () => {
  const reply = {
    status: 400,
    headers: { "x-amzn-errortype": "ValidationException" },
    body: { message: "No. ".repeat(100_000) },
  };
  const { port } = await upstream("bedrock", reply);
  const client = connect(`http://127.0.0.1:${port}`);
  const sending = client.request({ ":method": "POST", ":path": "/bedrock/model/m/converse" }).end("{}");
  const [headers] = await once(sending, "response");
  expect([headers, await json(sending)]).toMatchObject([{ ":status": 400, ...reply.headers }, reply.body]);
  client.close();
});

const aws = (status: number, type: string, message: string): MockReply => ({
  status,
  headers: { "x-amzn-errortype": `${type}Exception:http://internal.amazon.com/coral/` },
  body: { message },
});
const google = (code: number, message: string, ...details: object[]): MockReply => ({
  status: code,
  body: { error: { code, message, details } },
});
const started = eventStreamMessage("messageStart", { role: "assistant" });
const corrupt = Buffer.from(started).fill(0, 20, 24);

test.for<[string, string, MockReply, string | undefined, number?]>([
  ["bedrock", "an expired token", aws(403, "ExpiredToken", "The security token is expired"), "halt"],
  ["bedrock", "a daily quota", aws(429, "Throttling", "Too many tokens per day, please wait"), "halt"],
  [
    "bedrock",
    "a barred account",
    aws(400, "Validation", "Error 002: Access to Bedrock models is not allowed for this account"),
    "halt",
  ],
  ["bedrock", "throttling", aws(429, "Throttling", "Too many tokens, please wait"), "error", 3000],
  ["bedrock", "a service quota", aws(400, "ServiceQuotaExceeded", "Over."), "error", 3000],
  ["bedrock", "a model's error", aws(424, "ModelError", "Try again."), "error"],
  [
    "bedrock",
    "a bad tool call",
    aws(424, "ModelError", "Model produced invalid sequence as part of ToolUse."),
    undefined,
  ],
  ["bedrock", "a long prompt", aws(400, "Validation", "Input is too long for requested model."), undefined],
  [
    "bedrock",
    "throttling in a stream",
    streamOf(eventStreamMessage("throttlingException", {})),
    "error",
    3000,
  ],
  [
    "bedrock",
    "an outage in a stream",
    streamOf(started, eventStreamMessage("modelStreamErrorException", {})),
    "retry",
  ],
  [
    "bedrock",
    "a bad request in a stream",
    streamOf(eventStreamMessage("validationException", {})),
    undefined,
  ],
  ["bedrock", "a wrong checksum", streamOf(started, corrupt), "retry"],
  ["gemini", "a wrong key", google(400, "API key not valid.", { reason: "API_KEY_INVALID" }), "halt"],
  ["gemini", "a missing permission", google(403, "Permission 'aiplatform.endpoints.predict' denied"), "halt"],
  ["gemini", "a missing file", google(403, "You do not have permission to access the File x"), undefined],
  [
    "gemini",
    "a delay",
    google(429, "You exceeded your current quota", { retryDelay: "1.5s" }),
    "error",
    1500,
  ],
  [
    "gemini",
    "a daily quota",
    google(429, "Over.", { violations: [{ quotaId: "RequestsPerDayPerModel" }] }),
    "halt",
  ],
  ["gemini", "a blocked prompt", { body: { promptFeedback: { blockReason: "SAFETY" } } }, undefined],
])("%s: whose fault is %s", async ([name, , reply, outcome, pause_ms = 0]) => {
  const { post, session, settlements } = await upstream(name, reply);
  await post(name === "gemini" ? "/models/m:generateContent" : "/model/m/converse");
  expect([session.fault?.outcome, settlements[0]?.pause_ms]).toEqual([outcome, pause_ms]);
});
