import type { ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { PROVIDERS } from "@evalfarm/providers";
import fc from "fast-check";
import type { Dispatcher } from "undici";
import { expect, test } from "vitest";
import { relayReply } from "./relay.ts";
import type { Route } from "./routes.ts";
import { type VettedRequest, vetRequest } from "./vetted-request.ts";

const KEY = "sk-dummy-0123456789";
const provider = PROVIDERS.get("openai")!;
const ROUTE = {
  method: "POST",
  url: new URL("http://provider.test/v1/chat/completions"),
  endpoint: provider.endpoints["/chat/completions"],
  upstream: { provider, key: KEY, url: new URL("http://provider.test"), headers: {}, allow_tools: [] },
};
const CALL = vetRequest(ROUTE as unknown as Route, {}, Buffer.from('{"model": "m"}')) as VettedRequest;

async function relayed(wire: Buffer, chunkSize: number) {
  const chunks = Array.from({ length: Math.ceil(wire.length / chunkSize) }, (_, index) =>
    wire.subarray(index * chunkSize, (index + 1) * chunkSize),
  );
  const reply = {
    statusCode: 200,
    headers: { "content-type": "text/event-stream" },
    body: Readable.from(chunks),
  };
  let sent = "";
  const write = (bytes: Buffer) => (sent += bytes.toString());
  const response = { writeHead: () => {}, write, end: write };
  const outcome = await relayReply(
    CALL,
    reply as unknown as Dispatcher.ResponseData,
    response as unknown as ServerResponse,
    () => {},
  );
  return { sent, ...outcome };
}

test("a stream is relayed with the key redacted however it is chunked, and fails if it ends early", async () => {
  const words = fc.array(
    fc.string({ unit: fc.constantFrom("é", "🧾", "\n", "\u2028", "data: ", KEY), maxLength: 4 }),
  );
  const shape = fc.tuple(fc.constantFrom("\n", "\r\n"), fc.integer({ min: 1, max: 40 }), fc.nat());
  const property = fc.asyncProperty(words, shape, async (texts, [ending, chunkSize, cut]) => {
    const eventsOf = (bodies: object[]) => bodies.map((body) => `data: ${JSON.stringify(body)}\n\n`).join("");
    const start = eventsOf(texts.map((content) => ({ choices: [{ index: 0, delta: { content } }] })));
    const usage = { prompt_tokens: 3, completion_tokens: 4 };
    const stream = `${start}${eventsOf([{ choices: [{ index: 0, delta: {}, finish_reason: "stop" }], usage }])}data: [DONE]\n\n`;
    const wire = Buffer.from(stream.replaceAll("\n", ending));

    expect(await relayed(wire, chunkSize)).toMatchObject({
      sent: stream.replaceAll(KEY, "[key]"),
      failure: null,
      billed: { tokens: { input: 3, output: 4 }, estimated: false },
    });
    expect(await relayed(wire.subarray(0, cut % (Buffer.byteLength(start) + 20)), chunkSize)).toMatchObject({
      failure: { kind: "transient" },
      billed: { estimated: true },
    });
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
