// What every provider in the registry must do, tested through the gateway. It needs only the provider's `example`.
import { connect } from "node:net";
import { parseReply, parseRequest, usageSchema } from "@evalfarm/protocol";
import {
  PROVIDERS,
  PROVIDER_DEFAULTS,
  type Provider,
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

const KEY = "the-real-key";

/** Server-sent events, or else AWS's event stream, in which an event's one key is its type. */
function streamOf({ framing, example: { events } }: Provider) {
  if (framing === PROVIDER_DEFAULTS.framing) {
    return events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
  }
  return Buffer.concat(events.flatMap(Object.entries).map(([type, body]) => eventStreamMessage(type, body)));
}

const PROMPT = { system: "Be brief.", messages: [{ role: "user", content: "Say hello." }] } as const;

describe.each([...PROVIDERS])("the %s provider", (name, provider) => {
  const { example } = provider;
  const [reply, stream] = [example.reply(false), streamOf(provider)];
  const choice = { upstream: name, model: "m-1", max_tokens: 50 };
  const question = provider.ask.request(choice, PROMPT);

  /** A sandbox's gateway session, in front of a mock that sends `replies` in turn and then repeats the last. */
  async function sessionWith(replies: MockReply | MockReply[], table: object = {}) {
    const { url, received } = await mockUpstream(replies);
    const prices = { "m-1": { input: 1_000_000, output: 2_000_000 } };
    const env = {
      [provider.variables.baseUrl]: url + (example.basePath ?? ""),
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
    model: { asked: "m-1", answered: JSON.stringify(reply).includes("m-1") ? "m-1" : null },
  };

  test("has environment variables that no other provider uses", () => {
    const others = [...PROVIDERS.values()].filter((other) => other !== provider);
    const taken = others.flatMap(({ variables }) => [variables.baseUrl, variables.key]);
    expect(taken).not.toContain(provider.variables.baseUrl);
    expect(taken).not.toContain(provider.variables.key);
  });

  test("answers a judge's or a proposer's question", async () => {
    const { ask, received } = await sessionWith({ body: reply });
    expect(await ask()).toEqual({ text: "Hello", wasCutOff: false, inputTokens: 11, outputTokens: 7 });
    for (const part of ["Be brief.", "Say hello."]) expect(received[0]?.body).toContain(part);
  });

  test("reads a request's output limit and a reply's output, from which spend is reserved and estimated", () => {
    const { endpoint } = findEndpoint(provider, question.path)!;
    const request = endpoint.readRequest(question.body);
    expect(request.maxOutput).toBe(choice.max_tokens);
    expect(JSON.stringify(endpoint.readReply({ ...reply }, request)?.output)).toContain("Hello");
  });

  test("carries and meters embeddings, if it has them, and keeps their vectors out of the trace", async () => {
    const { embed, session } = await sessionWith({ body: example.embedding });
    expect(await embed?.(["a text"])).toEqual(example.embedding && [[0, 1]]);
    await session.close();
    const metered = { usage: { output_tokens: 0 }, cost_usd: expect.toSatisfy((cost) => cost > 0) };
    expect(session.calls).toMatchObject(example.embedding ? [metered] : []);
    expect(JSON.stringify(session.calls)).not.toContain("[0,2]");
  });

  test.each(["whole", "streamed"])("traces a %s call in a shape that transcripts can read", async (form) => {
    const { post, session } = await sessionWith(form === "whole" ? { body: reply } : asStream(stream));
    await post({}, form === "whole" ? undefined : example.streamPath);
    const { request, response } = session.calls[0]!;
    const said = (role: string, text: string) => ({ role, parts: [{ kind: "text", text }] });
    expect([parseRequest(request), parseReply(response)]).toEqual([
      [said("system", "Be brief."), said("user", "Say hello.")],
      [[said("assistant", "Hello")]],
    ]);
  });

  test("reports a reply that the output limit truncated", async () => {
    const { ask } = await sessionWith({ body: example.reply(true) });
    expect(await ask(), "see ReplySummary.stopReason").toMatchObject({ wasCutOff: true });
  });

  test("forwards a reply unchanged, and meters it", async () => {
    const { post, session, charges } = await sessionWith({ body: reply });
    expect(JSON.parse((await post()).text)).toEqual(reply);
    expect(session.totals).toMatchObject(METERED);
    expect(charges()).toMatchObject([{ tokens: 18, cost_usd: 25, estimated: false }]);
  });

  test("meters a stream as it does a whole reply", async () => {
    const { post, session, charges } = await sessionWith(asStream(stream));
    expect((await post({ stream: true }, example.streamPath)).text).toContain("Hello");
    expect([session.fault, session.totals]).toMatchObject([undefined, METERED]);
    expect(charges()).toMatchObject([{ tokens: 18, estimated: false }]);
  });

  test("blames the provider for a stream that breaks off", async () => {
    const { post, session } = await sessionWith(asStream(stream.slice(0, stream.length / 2)));
    await post({ stream: true }, example.streamPath);
    expect(session.fault).toBeDefined();
  });

  test("sends the key to the API's path in its header, and never shows it to the sandbox", async () => {
    const { post, session, received } = await sessionWith(errorReply(400, `${KEY} may not do that`));
    const seen = [await post(), session.variables, session.calls];
    expect(received[0]).toMatchObject(JSON.parse(JSON.stringify(example.request).replaceAll("{key}", KEY)));
    expect(JSON.stringify(seen)).toContain("may not do that");
    expect(JSON.stringify(seen)).not.toContain(KEY);
  });

  test.each([
    ["a request for web access", () => [example.webAccess]],
    ["a server-side tool that another provider defines", () => [{ tools: [{ type: "web_search" }] }]],
    ["a path that is not a model call", () => [{}, "/files"]],
  ] as [string, () => [object, string?]][])("rejects %s without sending it", async (_, request) => {
    const { post, received } = await sessionWith({ body: reply });
    expect(await post(...request())).toMatchObject({ status: 403, text: expect.stringContaining("refused") });
    expect(received).toEqual([]);
  });

  test("forwards a request for web access if the operator's globs allow it", async () => {
    const { post } = await sessionWith({ body: reply }, { allow_tools: ["*"] });
    expect((await post(example.webAccess)).status).toBe(200);
  });

  test.each([429, 500, 503])("retries a %i without the app seeing it", async (status) => {
    const { post, session, received } = await sessionWith([errorReply(status), { body: reply }]);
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
    const property = fc.property(withJunk(reply), (junk) => {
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
