import { calcPrice } from "@pydantic/genai-prices";
import { describe, expect, test } from "vitest";
import { API_NAMES, CALLS, rig } from "./rig.ts";

const usage = { input: 1000, output: 300, cacheRead: 4000, cacheWrite: 200, reasoning: 120 };
const FORMS = API_NAMES.flatMap((api) => [false, true].map((stream) => ({ api, stream })));

describe.for(FORMS)("$api, stream: $stream", ({ api, stream }) => {
  test("meters the model, each kind of token, the stop reason and the listed price", async () => {
    const model = api === "messages" ? "claude-sonnet-4-6" : "gpt-5.4";
    const { call, session, entries } = await rig(() => ({ model, usage, isTruncated: true }));
    expect(await (await call(api, { stream })).text()).toContain("three");
    await session.close();

    const listed = calcPrice(
      { input_tokens: 5200, cache_read_tokens: 4000, cache_write_tokens: 200, output_tokens: 300 },
      model,
    );
    const cost_usd = expect.closeTo(listed!.total_price, 10);
    expect(session.totals).toEqual({
      model: { asked: CALLS[api].body.model, answered: model, reasoning: null },
      usage: {
        input_tokens: 1000,
        output_tokens: 300,
        input_tokens_cache_read: 4000,
        input_tokens_cache_write: 200,
        reasoning_tokens: 120,
        total_tokens: 5500,
      },
      cost_usd,
      stop_reason: { messages: "max_tokens", chat: "length", responses: "max_output_tokens" }[api],
    });
    expect(await entries()).toMatchObject([{ model, tokens: 5500, cost_usd, estimated: false }]);
    expect(session.calls).toMatchObject([{ status: 200, error: null, request: CALLS[api].body }]);
    expect(JSON.stringify(session.calls[0]!.response)).toContain("one two three");
  });
});

test.for(API_NAMES)("%s: each event arrives before the provider sends the next", async (api) => {
  let hasArrived = () => {};
  const { call } = await rig(() => ({
    beforeEvent: (index) => index !== 3 || new Promise((resolve) => (hasArrived = () => resolve(true))),
  }));
  let text = "";
  for await (const chunk of (await call(api, { stream: true })).body!) {
    text += Buffer.from(chunk).toString();
    if (text.split("\n\n").length === 4) hasArrived();
  }
  expect(text).toMatch(/message_stop|\[DONE\]|response\.completed/);
});

test("a chat stream shows its usage chunk only to a client that asked for it", async () => {
  const { call, session } = await rig();
  expect(await (await call("chat", { stream: true })).text()).not.toContain("usage");
  expect(
    await (await call("chat", { stream: true, stream_options: { include_usage: true } })).text(),
  ).toContain("usage");
  await session.close();
  expect(session.calls.map((made) => [made.usage?.total_tokens, made.estimated])).toEqual([
    [15, false],
    [15, false],
  ]);
});

test("an hour's cache and a compaction are billed", async () => {
  const counts = {
    input_tokens: 100,
    output_tokens: 10,
    cache_creation_input_tokens: 1000,
    cache_creation: { ephemeral_1h_input_tokens: 600 },
    iterations: [
      { type: "compaction", input_tokens: 5000, output_tokens: 50 },
      { type: "message", input_tokens: 100, output_tokens: 10 },
    ],
  };
  const { call, session } = await rig(() => ({
    status: 200,
    body: JSON.stringify({ content: [], usage: counts }),
  }));
  await call("messages");
  await session.close();
  // Haiku 4.5: $1 for input, $1.25 and $2 for the two caches, $5 for output.
  expect(session.totals.cost_usd).toBeCloseTo((5100 + 400 * 1.25 + 600 * 2 + 60 * 5) / 1e6, 10);
});

test("the operator's price comes before the list's", async () => {
  const prices = { "gpt-5-mini": { input: 10, output: 100, cache_read: 1 } };
  const { call, session } = await rig(() => ({ usage, model: "gpt-5-mini-2025-08-07" }), {
    table: { prices },
  });
  await call("chat");
  await session.close();
  expect(session.totals.cost_usd).toBeCloseTo((1200 * 10 + 4000 + 300 * 100) / 1e6, 10);
});

test.for([
  ["a model that is not listed", "/openai/v1/chat/completions", "home-made"],
  ["a listed model on a server that is not", "/own/v1/chat/completions", "gpt-5-mini"],
])("%s has an unknown price, and a budget refuses it", async ([, path, model]) => {
  const names = ["openai", "own"];
  const free = await rig(undefined, { names });
  await free.call("chat");
  await free.send(path!, { ...CALLS.chat.body, model });
  await free.session.close();
  expect(free.session.totals).toMatchObject({ cost_usd: null, usage: { total_tokens: 30 } });
  expect((await free.entries()).map((entry) => entry.cost_usd === null)).toEqual([false, true]);

  const capped = await rig(undefined, { names, budget: 100 });
  expect((await capped.send(path!, { ...CALLS.chat.body, model })).status).toBe(502);
  expect(capped.session.fault).toEqual({
    outcome: "halt",
    message: expect.stringContaining(`"${model}" is unknown`),
  });
  expect(capped.provider.calls).toEqual([]);
});

test("US-only inference costs a tenth more, and a fallback is named and has no listed price", async () => {
  const totalsOf = async (more: object, ...blocks: object[]) => {
    const events = [
      {
        type: "message_start",
        message: { model: "claude-sonnet-4-6", usage: { input_tokens: 1000, ...more } },
      },
      ...blocks.map((content_block, index) => ({ type: "content_block_start", index, content_block })),
      { type: "message_delta", usage: { output_tokens: 10 } },
      { type: "message_stop" },
    ];
    const body = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
    const { call, session } = await rig(() => ({
      status: 200,
      headers: { "content-type": "text/event-stream" },
      body,
    }));
    await (await call("messages", { stream: true })).text();
    await session.close();
    return session.totals;
  };
  const [global, us] = [await totalsOf({ inference_geo: "global" }), await totalsOf({ inference_geo: "us" })];
  expect(us.cost_usd! / global.cost_usd!).toBeCloseTo(1.1);
  expect(await totalsOf({}, { type: "fallback", to: { model: "claude-haiku-4-5" } })).toMatchObject({
    model: { answered: "claude-haiku-4-5" },
    cost_usd: null,
  });
});

test("a reply with no usage passes, and is marked as an estimate", async () => {
  const body = JSON.stringify({
    choices: [{ message: { content: "word ".repeat(80) }, finish_reason: "stop" }],
  });
  const { call, session, entries } = await rig(() => ({ status: 200, body }));
  expect(await (await call("chat")).text()).toBe(body);
  await session.close();
  expect(await entries()).toMatchObject([{ estimated: true }]);
  expect(session.totals.usage!.output_tokens).toBeGreaterThanOrEqual(100);
  expect(session.fault).toBeUndefined();
});

test("counting tokens is free, and a trace cuts a long body", async () => {
  const { send, session, entries } = await rig(() => ({ status: 200, body: '{"input_tokens": 7}' }), {
    budget: 1,
  });
  const reply = await send("/anthropic/v1/messages/count_tokens?beta=true", {
    model: "unpriced",
    system: "word ".repeat(400_000),
  });
  expect(await reply.json()).toEqual({ input_tokens: 7 });
  await session.close();
  expect(await entries()).toEqual([]);
  expect(session.calls[0]).toMatchObject({
    cost_usd: 0,
    request: expect.stringMatching(/^.{1000000}… \[cut\]$/),
  });
});
