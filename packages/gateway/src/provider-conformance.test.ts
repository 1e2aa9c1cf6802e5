// What every provider in the registry must do, tested through the gateway. A new provider adds its entry to SAMPLES.
import { connect } from "node:net";
import { parseReply, parseRequest, usageSchema } from "@evalfarm/protocol";
import {
  PROVIDERS,
  connectEmbeddingModel,
  connectModel,
  findEndpoint,
  urlVariableOf,
  usageOf,
} from "@evalfarm/providers";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { eventStreamMessage } from "../../../examples/mock-provider/cloud-wire.ts";
import { type MockReply, mockUpstream, testSession } from "./session.test-support.ts";

interface Samples {
  /** What a base URL has after the host, if anything. */
  basePath?: string;
  /** The path at which the real API expects a question, and the headers that must carry the key `KEY`. */
  request: { path: string; headers: Record<string, string> };
  /** The API's reply "Hello" from the model "m-1", if it names one, which counts 11 input tokens and 7 output tokens. */
  reply: object;
  /** The same reply as the bytes of a stream. */
  stream: string | Uint8Array;
  /** Where a stream is asked for, if not at the same path. */
  streamPath?: string;
  /** The same reply, ended by the output limit. */
  truncatedReply: object;
  /** Request fields that make the provider read the web. */
  webAccess: object;
  /** A reply with the vector [0, 2] for one text, if the API has embeddings. */
  embedding?: object;
}

const KEY = "the-real-key";

const sse = (...events: object[]) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");

const message = (stop_reason: string) => ({
  model: "m-1",
  content: [{ type: "text", text: "Hello" }],
  stop_reason,
  usage: { input_tokens: 11, output_tokens: 7 },
});
const completion = (finish_reason: string) => ({
  model: "m-1",
  choices: [{ message: { content: "Hello" }, finish_reason }],
  usage: { prompt_tokens: 11, completion_tokens: 7 },
});

const generated = (text: string, finishReason?: string) => ({
  modelVersion: "m-1",
  candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason }],
  usageMetadata: { promptTokenCount: 11, candidatesTokenCount: 4, thoughtsTokenCount: 3 },
});
const conversed = (stopReason: string) => ({
  output: { message: { role: "assistant", content: [{ text: "Hello" }] } },
  stopReason,
  usage: { inputTokens: 11, outputTokens: 7, totalTokens: 18 },
});

const OPENAI: Samples = {
  basePath: "/v1",
  request: { path: "/v1/chat/completions", headers: { authorization: `Bearer ${KEY}` } },
  reply: completion("stop"),
  stream: sse(
    { model: "m-1", choices: [{ index: 0, delta: { content: "Hello" } }] },
    { choices: [{ index: 0, delta: {}, finish_reason: "stop" }] },
    { choices: [], usage: { prompt_tokens: 11, completion_tokens: 7 } },
  ),
  truncatedReply: completion("length"),
  webAccess: { web_search_options: {} },
  embedding: { data: [{ index: 0, embedding: [0, 2] }], usage: { prompt_tokens: 2 } },
};

const SAMPLES: Record<string, Samples> = {
  anthropic: {
    request: { path: "/v1/messages", headers: { "x-api-key": KEY } },
    reply: message("end_turn"),
    stream: sse(
      { type: "message_start", message: { model: "m-1", usage: { input_tokens: 11, output_tokens: 1 } } },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
      { type: "content_block_delta", index: 0, delta: { text: "Hello" } },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 7 } },
      { type: "message_stop" },
    ),
    truncatedReply: message("max_tokens"),
    webAccess: { tools: [{ type: "web_search_20250305", name: "web_search" }] },
  },
  openai: OPENAI,
  azure: {
    ...OPENAI,
    basePath: "",
    request: { path: "/openai/v1/chat/completions", headers: { "api-key": KEY } },
  },
  gemini: {
    request: { path: "/v1beta/models/m-1:generateContent", headers: { "x-goog-api-key": KEY } },
    reply: generated("Hello", "STOP"),
    stream: sse({ ...generated("Hello"), usageMetadata: { promptTokenCount: 11 } }, generated("", "STOP")),
    streamPath: "/models/m-1:streamGenerateContent?alt=sse",
    truncatedReply: generated("Hello", "MAX_TOKENS"),
    webAccess: { tools: [{ googleSearch: {} }] },
    embedding: { embedding: { values: [0, 2] } },
  },
  bedrock: {
    request: { path: "/model/m-1/converse", headers: { authorization: `Bearer ${KEY}` } },
    reply: conversed("end_turn"),
    stream: Buffer.concat([
      eventStreamMessage("messageStart", { role: "assistant" }),
      eventStreamMessage("contentBlockDelta", { contentBlockIndex: 0, delta: { text: "Hello" } }),
      eventStreamMessage("contentBlockStop", { contentBlockIndex: 0 }),
      eventStreamMessage("messageStop", { stopReason: "end_turn" }),
      eventStreamMessage("metadata", { usage: conversed("").usage }),
    ]),
    streamPath: "/model/m-1/converse-stream",
    truncatedReply: conversed("max_tokens"),
    webAccess: { toolConfig: { tools: [{ systemTool: { name: "nova_grounding" } }] } },
    embedding: { embedding: [0, 2], inputTextTokenCount: 2 },
  },
};

const PROMPT = { system: "Be brief.", messages: [{ role: "user", content: "Say hello." }] } as const;

describe.each([...PROVIDERS])("the %s provider", (name, provider) => {
  const samples = SAMPLES[name]!;
  const choice = { upstream: name, model: "m-1", max_tokens: 50 };
  const question = provider.ask.request(choice, PROMPT);

  /** A sandbox's gateway session, in front of a mock that sends `replies` in turn and then repeats the last. */
  async function sessionWith(replies: MockReply | MockReply[], table: object = {}) {
    const { url, received } = await mockUpstream(replies);
    const prices = { "m-1": { input: 1_000_000, output: 2_000_000 } };
    const env = {
      [provider.variables.baseUrl]: url + (samples.basePath ?? ""),
      [provider.variables.key]: KEY,
    };
    const { session, port, settlements } = await testSession(name, { prices, retries: 1, ...table }, env);
    const baseUrl = new URL(session.variables[urlVariableOf(name)]!);
    return {
      session,
      received,
      charges: () => settlements.map(({ charge }) => charge),
      ask: () => connectModel(choice, session.variables, () => connect(port, "127.0.0.1"))(PROMPT),
      embed: connectEmbeddingModel(choice, session.variables, () => connect(port, "127.0.0.1")),
      /** Posts the question as an app would, and closes the session, so that its totals are final. */
      post: async (fields: object = {}, path = question.path) => {
        const body = JSON.stringify({ ...question.body, ...fields });
        const response = await fetch(`http://127.0.0.1:${port}${baseUrl.pathname}${path}`, {
          method: "POST",
          body,
        });
        const answer = { status: response.status, text: await response.text().catch(() => "") };
        await session.close();
        return answer;
      },
    };
  }

  const errorReply = (status: number, says = "no"): MockReply => ({
    status,
    headers: status === 429 || status >= 500 ? { "retry-after-ms": "1" } : {},
    body: JSON.stringify(provider.errorBody(status, says)),
  });
  const asStream = (body: Samples["stream"]): MockReply => ({
    headers: { "content-type": provider.framing.contentType },
    body,
  });
  const METERED = {
    usage: { input_tokens: 11, output_tokens: 7 },
    cost_usd: 25,
    model: { asked: "m-1", answered: JSON.stringify(samples.reply).includes("m-1") ? "m-1" : null },
  };

  test("has samples here, and environment variables that no other provider uses", () => {
    expect(samples, `add "${name}" to SAMPLES`).toBeDefined();
    const others = [...PROVIDERS.values()].filter((other) => other !== provider);
    const taken = others.flatMap(({ variables }) => [variables.baseUrl, variables.key]);
    expect(taken).not.toContain(provider.variables.baseUrl);
    expect(taken).not.toContain(provider.variables.key);
  });

  test("answers a judge's or a proposer's question", async () => {
    const { ask, received } = await sessionWith({ body: samples.reply });
    expect(await ask()).toEqual({ text: "Hello", wasCutOff: false, inputTokens: 11, outputTokens: 7 });
    for (const part of ["Be brief.", "Say hello."]) expect(received[0]?.body).toContain(part);
  });

  test("reads a request's output limit and a reply's output, from which spend is reserved and estimated", () => {
    const { endpoint } = findEndpoint(provider, question.path)!;
    const request = endpoint.readRequest(question.body);
    expect(request.maxOutput).toBe(choice.max_tokens);
    expect(JSON.stringify(endpoint.readReply({ ...samples.reply }, request)?.output)).toContain("Hello");
  });

  test("carries and meters embeddings, if it has them, and keeps their vectors out of the trace", async () => {
    const { embed, session } = await sessionWith({ body: samples.embedding });
    expect(await embed?.(["a text"])).toEqual(samples.embedding && [[0, 1]]);
    await session.close();
    const metered = { usage: { output_tokens: 0 }, cost_usd: expect.toSatisfy((cost) => cost > 0) };
    expect(session.calls).toMatchObject(samples.embedding ? [metered] : []);
    expect(JSON.stringify(session.calls)).not.toContain("[0,2]");
  });

  test.each(["whole", "streamed"])("traces a %s call in a shape that transcripts can read", async (form) => {
    const { post, session } = await sessionWith(
      form === "whole" ? { body: samples.reply } : asStream(samples.stream),
    );
    await post({}, form === "whole" ? undefined : samples.streamPath);
    const { request, response } = session.calls[0]!;
    const said = (role: string, text: string) => ({ role, parts: [{ kind: "text", text }] });
    expect([parseRequest(request), parseReply(response)]).toEqual([
      [said("system", "Be brief."), said("user", "Say hello.")],
      [[said("assistant", "Hello")]],
    ]);
  });

  test("reports a reply that the output limit truncated", async () => {
    const { ask } = await sessionWith({ body: samples.truncatedReply });
    expect(await ask(), "see ReplySummary.stopReason").toMatchObject({ wasCutOff: true });
  });

  test("forwards a reply unchanged, and meters it", async () => {
    const { post, session, charges } = await sessionWith({ body: samples.reply });
    expect(JSON.parse((await post()).text)).toEqual(samples.reply);
    expect(session.totals).toMatchObject(METERED);
    expect(charges()).toMatchObject([{ tokens: 18, cost_usd: 25, estimated: false }]);
  });

  test("meters a stream as it does a whole reply", async () => {
    const { post, session, charges } = await sessionWith(asStream(samples.stream));
    expect((await post({ stream: true }, samples.streamPath)).text).toContain("Hello");
    expect([session.fault, session.totals]).toMatchObject([undefined, METERED]);
    expect(charges()).toMatchObject([{ tokens: 18, estimated: false }]);
  });

  test("blames the provider for a stream that breaks off", async () => {
    const { post, session } = await sessionWith(asStream(samples.stream.slice(0, samples.stream.length / 2)));
    await post({ stream: true }, samples.streamPath);
    expect(session.fault).toBeDefined();
  });

  test("sends the key to the API's path in its header, and never shows it to the sandbox", async () => {
    const { post, session, received } = await sessionWith(errorReply(400, `${KEY} may not do that`));
    const seen = [await post(), session.variables, session.calls];
    expect(received[0]).toMatchObject(samples.request);
    expect(JSON.stringify(seen)).toContain("may not do that");
    expect(JSON.stringify(seen)).not.toContain(KEY);
  });

  test.each([
    ["a request for web access", () => [samples.webAccess]],
    ["a server-side tool that another provider defines", () => [{ tools: [{ type: "web_search" }] }]],
    ["a path that is not a model call", () => [{}, "/files"]],
  ] as [string, () => [object, string?]][])("rejects %s without sending it", async (_, request) => {
    const { post, received } = await sessionWith({ body: samples.reply });
    expect(await post(...request())).toMatchObject({ status: 403, text: expect.stringContaining("refused") });
    expect(received).toEqual([]);
  });

  test("forwards a request for web access if the operator's globs allow it", async () => {
    const { post } = await sessionWith({ body: samples.reply }, { allow_tools: ["*"] });
    expect((await post(samples.webAccess)).status).toBe(200);
  });

  test.each([429, 500, 503])("retries a %i without the app seeing it", async (status) => {
    const { post, session, received } = await sessionWith([errorReply(status), { body: samples.reply }]);
    expect([(await post()).status, received.length, session.fault]).toEqual([200, 2, undefined]);
  });

  test("passes a 400 to the app, unretried", async () => {
    const { post, session, received } = await sessionWith(errorReply(400));
    expect([(await post()).status, received.length, session.fault]).toEqual([400, 1, undefined]);
  });

  test("stops the run on a 401", async () => {
    const { post, session, received } = await sessionWith(errorReply(401));
    await post();
    expect([received.length, session.fault?.outcome]).toEqual([1, "halt"]);
  });

  test("reads valid token counts, or none, from a reply with any field replaced by junk", () => {
    const withJunk = (value: unknown): fc.Arbitrary<unknown> => {
      const intact: fc.Arbitrary<unknown> = Array.isArray(value)
        ? fc.tuple(...value.map(withJunk))
        : typeof value === "object" && value
          ? fc.record(Object.fromEntries(Object.entries(value).map(([key, child]) => [key, withJunk(child)])))
          : fc.constant(value);
      return fc.oneof({ arbitrary: intact, weight: 5 }, fc.jsonValue({ maxDepth: 1 }));
    };
    let counted = 0;
    const property = fc.property(withJunk(samples.reply), (junk) => {
      for (const endpoint of Object.values(provider.endpoints)) {
        const body = { ...(junk as object) };
        const tokens = endpoint.readReply(body, endpoint.readRequest(body))?.tokens;
        if (!tokens) continue;
        counted += 1;
        usageSchema.parse(usageOf(tokens));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
    expect(counted).toBeGreaterThan(0);
  });
});
