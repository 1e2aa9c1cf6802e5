import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "@evalfarm/util";
import { describe, expect, test, vi } from "vitest";
import { PATIENTLY } from "../support/cli.ts";
import { API_NAMES, never, rig, streamOf } from "./rig.ts";

const error = (status: number, message: string, more: object = {}, headers?: Record<string, string>) => ({
  status,
  headers,
  body: JSON.stringify({ error: { message, ...more } }),
});
const SOON = { "retry-after-ms": "1" };

test("429, overload and 5xx are tried again, unbilled, and no sooner than Retry-After says", async () => {
  const times: number[] = [];
  const failures = [
    error(429, "slow down", {}, { "retry-after": "1" }),
    error(529, "overloaded"),
    error(500, "oops", {}, SOON),
  ];
  const { call, session, entries } = await rig(
    ({ index }) => (times.push(performance.now()), failures[index] ?? {}),
  );
  expect((await call("messages")).status).toBe(200);
  await session.close();
  expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(999);
  expect(session.waitedMs()).toBeGreaterThanOrEqual(times[2]! - times[0]!);
  expect(session.calls).toMatchObject([{ tries: 4, error: null }]);
  expect(await entries()).toMatchObject([{ tokens: 15, estimated: false }]);
  expect(session.fault).toBeUndefined();
});

test.for([
  [
    "a failure that outlasts the retries",
    error(503, "down", {}, SOON),
    3,
    "error",
    /answered 503: down \(3 tries\)/,
  ],
  [
    "a very long Retry-After",
    error(429, "tomorrow", {}, { "retry-after": "86400" }),
    1,
    "error",
    /ten minutes/,
  ],
  ["a lack of permission", error(403, "not for you"), 1, "error", /not for you/],
  [
    "a wrong key",
    error(401, "sk-dum***036 is wrong"),
    1,
    "halt",
    /refused the key \(401\). Check OPENAI_API_KEY/,
  ],
  ["a spent quota", error(429, "no credit", { code: "insufficient_quota" }), 1, "halt", /no credit/],
  [
    "a workspace's spend limit",
    error(400, "You have reached your specified workspace API usage limits.", {
      type: "invalid_request_error",
    }),
    1,
    "halt",
    /usage limits/,
  ],
  [
    "a tier's spend limit",
    error(429, "capped", { details: { error_code: "enforced_spend_limit_reached" } }),
    1,
    "halt",
    /capped/,
  ],
] as const)("%s dooms the sandbox", async ([, reply, tries, outcome, message]) => {
  const { call, session, provider, entries } = await rig(() => reply, { table: { retries: 2 } });
  const { status, headers } = await call("chat");
  await session.close();
  expect([status, headers.get("x-should-retry"), provider.calls.length]).toEqual([502, "false", tries]);
  expect(session.fault).toEqual({ outcome, message: expect.stringMatching(message) });
  expect(session.fatalFaultSignal.aborted).toBe(true);
  expect(await entries()).toEqual([]);
});

test("an unreachable provider bills nothing", async () => {
  const { call, session, provider, entries } = await rig(undefined, { table: { retries: 0 } });
  await provider.close();
  await call("chat");
  expect(session.fault).toEqual({ outcome: "error", message: expect.stringContaining("cannot be reached") });
  expect(await entries()).toEqual([]);
});

test("an error about the request itself is passed to the app", async () => {
  const { call, session, provider } = await rig(() => error(400, "prompt is too long"));
  expect(await (await call("messages")).json()).toEqual({ error: { message: "prompt is too long" } });
  await session.close();
  expect([provider.calls.length, session.fault]).toEqual([1, undefined]);
});

describe.for(API_NAMES)("%s", (api) => {
  test("a stream that is cut off is an estimate and a fault, until the app's own second try succeeds", async () => {
    const { call, session, entries } = await rig(({ index }) => ({
      beforeEvent: (event) => index > 0 || event < 4,
    }));
    await expect((await call(api, { stream: true })).text()).rejects.toThrow();
    await vi.waitFor(() => expect(session.fault?.outcome).toBe("retry"), PATIENTLY);
    expect(await entries()).toMatchObject([
      { estimated: true, cost_usd: expect.toSatisfy((cost) => cost > 0) },
    ]);

    await (await call(api, { stream: true })).text();
    await session.close();
    expect(session.fault).toBeUndefined();
    expect(session.totals.usage?.total_tokens).toBe(15);
    expect((await entries()).map(({ estimated }) => estimated)).toEqual([true, false]);
  });

  test.for([
    ["text that is no JSON", { status: 200, body: "<html>" }],
    ["JSON that is no reply", { status: 200, body: '{"ok": true}' }],
    [
      "an event that is no JSON",
      { status: 200, headers: { "content-type": "text/event-stream" }, body: "data: {\n\n" },
    ],
    ["an empty stream", { status: 200, headers: { "content-type": "text/event-stream" } }],
  ] as const)("%s is tried again, and stays in the ledger as an estimate", async ([, reply]) => {
    const { call, session, entries } = await rig(({ index }) => (index === 0 ? reply : {}));
    expect(await (await call(api)).text()).toContain("one two three");
    await session.close();
    expect((await entries()).map(({ estimated }) => estimated)).toEqual([true, false]);
    expect([session.fault, session.totals.usage?.total_tokens]).toEqual([undefined, 15]);
  });

  test.for([true, false])(
    "a client that hangs up leaves a true count or an estimate (provider goes on: %s)",
    async (goesOn) => {
      const client = new AbortController();
      const gone = new Promise<boolean>((resolve) =>
        client.signal.addEventListener("abort", () => setTimeout(resolve, 100, true)),
      );
      const { call, session, entries } = await rig(() => ({
        beforeEvent: (event) => event < 3 || (goesOn ? gone : never()),
      }));
      await call(api, { stream: true }, { signal: client.signal });
      client.abort();
      await session.close();
      expect(await entries()).toMatchObject([
        goesOn ? { estimated: false, tokens: 15 } : { estimated: true },
      ]);
      expect(session.calls).toMatchObject([{ error: "the sandbox hung up" }]);
      expect(session.fault).toBeUndefined();
    },
  );
});

test("a stream that opens with an error is retried without the app seeing it", async () => {
  const body = 'event: error\ndata: {"type": "error", "error": {"message": "Overloaded"}}\n\n';
  const overloaded = { status: 200, headers: { "content-type": "text/event-stream" }, body };
  const { call, session, entries } = await rig(({ index }) => (index === 0 ? overloaded : {}));
  expect(await (await call("messages", { stream: true })).text()).toMatch(/^event: message_start/);
  await session.close();
  expect(await entries()).toHaveLength(1);
});

test("a client that gives up while our limiter holds its call is not to blame", async () => {
  const { call, session, provider, entries } = await rig(undefined, { table: { requests_per_minute: 0.1 } });
  await call("messages");
  await expect(
    call("messages", { system: "second" }, { signal: AbortSignal.timeout(2000) }),
  ).rejects.toThrow();
  await session.close();
  expect(session.fault).toMatchObject({
    outcome: "retry",
    message: expect.stringContaining("Raise its client's own timeout"),
  });
  expect([provider.calls.length, (await entries()).length]).toEqual([1, 1]);
});

test.for([
  ["would have had its answer in time", 1000, false, "retry"],
  ["would have given up anyway", 2600, false, undefined],
  ["was killed at a cap", 1000, true, undefined],
] as const)("a client that waited a little and %s", async ([, answerMs, wasKilled, outcome]) => {
  const { call, session, provider } = await rig(({ index }) => sleep(index === 0 ? 800 : answerMs, {}), {
    table: { concurrency: 1 },
  });
  const first = call("messages");
  await vi.waitFor(() => expect(provider.calls).toHaveLength(1), { ...PATIENTLY, interval: 5 });
  await expect(
    call("messages", { system: "second" }, { signal: AbortSignal.timeout(1500) }),
  ).rejects.toThrow();
  await first;
  await session.close(wasKilled);
  expect(session.fault?.outcome).toBe(outcome);
});

test.for([
  ["insufficient_quota", "halt"],
  ["server_error", "retry"],
  ["image_too_large", undefined],
])("a stream that has begun fails with %s", async ([code, outcome]) => {
  const failed = { type: "response.failed", response: { error: { code, message: "no" } } };
  const { call, session } = await rig(() => streamOf({ type: "response.created", response: {} }, failed));
  await call("responses", { stream: true })
    .then((reply) => reply.text())
    .catch(() => "");
  await session.close();
  expect(session.fault?.outcome).toBe(outcome);
});

test.for([
  [
    "a stream that ends with no finish_reason",
    streamOf({ choices: [{ index: 0, delta: { content: "on" } }] }, "[DONE]"),
  ],
  ["a stream with nothing but its end", streamOf("[DONE]")],
  [
    "an error inside a choice",
    { status: 200, body: '{"choices": [{"finish_reason": "error", "message": {}}]}' },
  ],
  [
    "a reply too deep to read",
    { status: 200, body: `{"choices": [{"a": ${"[".repeat(50_000)}${"]".repeat(50_000)}}]}` },
  ],
] as const)("%s is the provider's fault, and is settled", async ([, reply]) => {
  const { call, session, entries } = await rig(() => reply, { table: { retries: 0 } });
  await call("chat")
    .then((answer) => answer.text())
    .catch(() => {});
  await session.close();
  expect(session.fault).toBeDefined();
  expect(await entries()).toMatchObject([{ estimated: true }]);
});

test("an error about the request inside a stream is passed to the app too", async () => {
  const objection = {
    error: { type: "invalid_request_error", code: "context_length_exceeded", message: "too long" },
  };
  const { call, session, provider, entries } = await rig(() => streamOf(objection));
  expect(await (await call("chat", { stream: true })).text()).toContain("too long");
  await session.close();
  expect([provider.calls.length, session.fault, await entries()]).toEqual([1, undefined, []]);
});

test.for([
  [
    "another, unlisted model",
    "messages",
    { model: "mystery-9", content: [], usage: { input_tokens: 9, output_tokens: 9 } },
  ],
  ["fast mode", "messages", { content: [], usage: { input_tokens: 9, output_tokens: 9, speed: "fast" } }],
  [
    "audio",
    "chat",
    {
      choices: [{}],
      usage: { prompt_tokens: 9, completion_tokens: 9, prompt_tokens_details: { audio_tokens: 5 } },
    },
  ],
] as const)("the price of %s is unknown", async ([, api, reply]) => {
  const { call, session, entries } = await rig(() => ({ status: 200, body: JSON.stringify(reply) }));
  await call(api);
  await session.close();
  expect(await entries()).toMatchObject([{ tokens: 18, cost_usd: null }]);
});

test("a reply over a size limit is reported as such, and is not paid for twice", async () => {
  const body = `{"choices": [${"0,".repeat(LIMITS.entries)}0]}`;
  const { call, session, provider } = await rig(() => ({ status: 200, body }));
  await call("chat");
  await session.close();
  expect(provider.calls).toHaveLength(1);
  expect(session.fault).toEqual({ outcome: "error", message: expect.stringContaining("1,000,000 entries") });
});
