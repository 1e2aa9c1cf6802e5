import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { PATIENTLY } from "../support/cli.ts";
import { API_NAMES, type ApiName, never, replyOf, rig, streamOf } from "./rig.ts";

const SOON = { "retry-after-ms": "1" };
const FORMS = { reply: (body: object) => replyOf(200, body), stream: streamOf };

describe.for(API_NAMES)("%s", (api) => {
  test.for(Object.entries(FORMS))(
    "an error inside a 200 %s counts as the status that it names",
    async ([, form]) => {
      const codes = [502, undefined, 400, 402];
      const { call, session, entries } = await rig(({ index }) =>
        codes[index] ? form({ error: { code: codes[index], message: `code ${codes[index]}` } }) : {},
      );
      expect(await (await call(api)).text()).toContain("one two three");
      expect(await (await call(api)).text()).toContain("code 400");
      expect(session.fault).toBeUndefined();
      await call(api);
      await session.close();
      expect(session.fault?.outcome).toBe("halt");
      expect(await entries()).toMatchObject([{ tokens: 15, estimated: false }]);
    },
  );

  test("a tool call that the server cannot parse reaches the app, once", async () => {
    const body = { error: { message: "error parsing tool call: raw='{'" } };
    const { call, session, provider } = await rig(({ index }) =>
      index ? streamOf({}, body) : replyOf(500, body),
    );
    const whole = await call(api);
    expect([whole.status, await whole.json()]).toEqual([500, body]);
    expect(await (await call(api, { stream: true })).text()).toContain("error parsing");
    await session.close();
    expect([provider.calls.length, session.fault]).toEqual([2, undefined]);
  });
});

test("a 402 with Retry-After is a wait, until it outlasts the retries", async () => {
  const busy = replyOf(402, { error: { code: 402, message: "Insufficient credits in flight" } }, SOON);
  const { call, session } = await rig(({ index }) => (index === 2 ? {} : busy), { table: { retries: 1 } });
  expect([(await call("chat")).status, session.fault]).toEqual([200, undefined]);
  await call("chat");
  await session.close();
  expect(session.fault).toEqual({ outcome: "halt", message: expect.stringContaining("(5 tries)") });
});

test("a try that fails after ten minutes is not sent again", async () => {
  const now = performance.now.bind(performance);
  const { call, session, provider } = await rig(() => {
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 600_000);
    onTestFinished(() => clock.mockRestore());
    return replyOf(504, {}, SOON);
  });
  await call("chat");
  await session.close();
  expect([provider.calls.length, session.fault?.outcome]).toEqual([1, "error"]);
});

test.for([
  ["never answers", never, "retry"],
  ["fails after a long silence", () => sleep(1200, replyOf(504, {})), "retry"],
  ["answers late", () => sleep(1200, {}), undefined],
] as const)("a client gives up on a provider that %s", async ([, script, outcome]) => {
  const { call, session, provider } = await rig(script, { maxSilenceMs: 1000 });
  const client = new AbortController();
  const calling = call("chat", {}, { signal: client.signal }).catch(() => {});
  await vi.waitFor(() => expect(provider.calls).toHaveLength(1), { ...PATIENTLY, interval: 5 });
  await sleep(600);
  client.abort();
  await calling;
  await session.close();
  expect([provider.calls.length, session.fault?.outcome]).toEqual([1, outcome]);
});

test.for([
  ["hung", never, true],
  ["was only slow", () => sleep(1500, {}), false],
] as const)("a client retries a call that %s", async ([, first, isRefunded]) => {
  const { call, session, provider } = await rig(({ index }) => (index === 0 ? first() : {}), {
    maxSilenceMs: 60_000,
  });
  const client = new AbortController();
  const calling = call("chat", {}, { signal: client.signal }).catch(() => {});
  await vi.waitFor(() => expect(provider.calls).toHaveLength(1), { ...PATIENTLY, interval: 5 });
  const [sentAt, waitedMs] = [performance.now(), session.waitedMs()];
  await sleep(600);
  client.abort();
  await calling;
  await sleep(100);
  const lostMs = performance.now() - sentAt;
  await call("chat");
  await session.close();
  expect([session.fault, session.waitedMs() - waitedMs >= lostMs]).toEqual([undefined, isRefunded]);
});

const [QUESTION, PART] = [
  { role: "user", content: "one two three" },
  { role: "assistant", content: "one" },
];

test.for<[string, ApiName, object, string | undefined]>([
  [
    "has its keys in another order",
    "responses",
    { input: [{ content: QUESTION.content, role: "user" }] },
    undefined,
  ],
  ["keeps what had arrived", "responses", { input: [QUESTION, PART] }, undefined],
  ["is unstreamed and shorter", "messages", { stream: false, max_tokens: 50 }, undefined],
  ["asks something new", "responses", { input: [QUESTION, PART, QUESTION] }, "retry"],
  ["falls back to another model", "messages", { model: "claude-sonnet-4-6" }, "retry"],
])("after a broken stream, the app's next call %s", async ([, api, change, outcome]) => {
  const { call, session } = await rig(({ index }) => ({ beforeEvent: (event) => index > 0 || event < 3 }));
  const first = { stream: true, ...(api === "responses" && { input: [QUESTION] }) };
  await expect((await call(api, first)).text()).rejects.toThrow();
  await (await call(api, { ...first, ...change })).text();
  await session.close();
  expect(session.fault?.outcome).toBe(outcome);
});

test.for<[ApiName, object, string]>([
  ["chat", replyOf(200, { choices: [{ finish_reason: "stop", message: { refusal: "No." } }] }), "refusal"],
  [
    "chat",
    streamOf({
      choices: [
        { index: 0, finish_reason: "stop" },
        { index: 1, finish_reason: "content_filter" },
      ],
    }),
    "content_filter",
  ],
  ["chat", replyOf(400, { error: { code: "content_filter", message: "No." } }), "content_filter"],
  [
    "responses",
    replyOf(200, { status: "completed", output: [{ content: [{ type: "refusal" }] }] }),
    "refusal",
  ],
])("%s: a withheld reply has its stop reason (%#)", async ([api, reply, stop_reason]) => {
  const { call, session } = await rig(() => reply);
  await (await call(api)).text();
  await session.close();
  expect([session.calls, session.fault]).toMatchObject([[{ stop_reason }], undefined]);
});

test("a response that used its whole limit was cut off, even if it says that it completed", async () => {
  const { call, session } = await rig(() => ({ usage: { output: 5 } }));
  for (const max_output_tokens of [5, 6]) await (await call("responses", { max_output_tokens })).text();
  await session.close();
  expect(session.calls.map(({ stop_reason }) => stop_reason)).toEqual(["max_output_tokens", "completed"]);
});

test("a stream's stated cost is its cost", async () => {
  const usage = { prompt_tokens: 3, completion_tokens: 1, cost: 0.25 };
  const { call, session } = await rig(() =>
    streamOf({ choices: [{ finish_reason: "stop" }] }, { choices: [], usage }),
  );
  await (await call("chat", { stream: true, model: "lab/unlisted" })).text();
  await session.close();
  expect(session.totals.cost_usd).toBe(0.25);
});

test("max_completion_tokens also goes as max_tokens, except to a model that refuses the pair", async () => {
  const refusal = replyOf(400, { error: { message: "Unsupported parameter: 'max_tokens'" } });
  const { call, provider } = await rig(
    ({ body }) => (body["model"] === "strict" && body["max_tokens"] ? refusal : {}),
    {
      table: { retries: 0 },
    },
  );
  for (const model of ["local", "strict", "strict"]) {
    expect((await call("chat", { model, max_completion_tokens: 7 })).status).toBe(200);
  }
  expect(provider.calls.map(({ body }) => body["max_tokens"])).toEqual([7, 7, undefined, undefined]);
});

test("Anthropic's cache reads do not count against tokens_per_minute, and other tokens do", async () => {
  const { call, provider } = await rig(
    ({ index }) => ({ usage: { [index ? "cacheRead" : "cacheWrite"]: 8000 } }),
    {
      table: { tokens_per_minute: 10_000 },
    },
  );
  const system = (word: string) => [
    { type: "text", text: word.repeat(8000), cache_control: { type: "ephemeral" } },
  ];
  for (const content of ["a", "b", "c"]) {
    await call(
      "messages",
      { system: system("one "), messages: [{ role: "user", content }] },
      { signal: AbortSignal.timeout(20_000) },
    );
  }
  await expect(
    call("messages", { system: system("two ") }, { signal: AbortSignal.timeout(500) }),
  ).rejects.toThrow();
  expect(provider.calls).toHaveLength(3);
});
