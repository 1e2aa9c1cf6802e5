// Formats an answer for Gemini and Bedrock. `npm run test:sdks` checks that their own SDKs read it.
import { EventStreamCodec } from "@smithy/core/event-streams";
import { type MockAnswer, WIRES, type WireFormat, messageEvents, wordsOf } from "./wire.ts";

const EVENT_STREAM = "application/vnd.amazon.eventstream";
const codec = new EventStreamCodec(
  (bytes: Uint8Array) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);

/** One message of AWS's binary event stream. */
export function eventStreamMessage(type: string, payload: object): Uint8Array {
  const kind = type.endsWith("Exception") ? "exception" : "event";
  const headers = {
    [`:${kind}-type`]: { type: "string", value: type },
    ":content-type": { type: "string", value: "application/json" },
    ":message-type": { type: "string", value: kind },
  } as const;
  return codec.encode({ headers, body: Buffer.from(JSON.stringify(payload)) });
}

function generated({ model, text, call, usage, isTruncated }: MockAnswer): object {
  const parts = [{ text }, ...(call ? [{ functionCall: { name: call.name, args: call.input } }] : [])];
  const promptTokenCount = usage.input + usage.cacheRead;
  return {
    candidates: [
      { content: { role: "model", parts }, finishReason: isTruncated ? "MAX_TOKENS" : "STOP", index: 0 },
    ],
    usageMetadata: {
      promptTokenCount,
      cachedContentTokenCount: usage.cacheRead || undefined,
      candidatesTokenCount: usage.output - usage.reasoning,
      thoughtsTokenCount: usage.reasoning || undefined,
      totalTokenCount: promptTokenCount + usage.output,
    },
    modelVersion: model,
  };
}

function generatedEvents(answer: MockAnswer): string[] {
  const words = wordsOf(answer.text);
  const last = generated({ ...answer, text: words.pop() ?? "" });
  const events = words.map((text) => ({ candidates: [{ content: { role: "model", parts: [{ text }] } }] }));
  return [...events, last].map((event) => `data: ${JSON.stringify(event)}\r\n\r\n`);
}

function conversed({ text, call, usage, isTruncated }: MockAnswer): Record<string, unknown> {
  const { input, output, cacheRead, cacheWrite } = usage;
  const calls = call ? [{ toolUse: { toolUseId: call.id, name: call.name, input: call.input } }] : [];
  return {
    output: { message: { role: "assistant", content: [{ text }, ...calls] } },
    stopReason: isTruncated ? "max_tokens" : call ? "tool_use" : "end_turn",
    usage: {
      inputTokens: input,
      outputTokens: output,
      totalTokens: input + output + cacheRead + cacheWrite,
      cacheReadInputTokens: cacheRead,
      cacheWriteInputTokens: cacheWrite,
    },
    metrics: { latencyMs: 1 },
  };
}

function converseEvents(answer: MockAnswer): Uint8Array[] {
  const { stopReason, usage, metrics } = conversed(answer);
  const { call } = answer;
  const block = (contentBlockIndex: number, step: string, fields = {}): Uint8Array =>
    eventStreamMessage(`contentBlock${step}`, { contentBlockIndex, ...fields });
  const callEvents = call && [
    block(1, "Start", { start: { toolUse: { toolUseId: call.id, name: call.name } } }),
    block(1, "Delta", { delta: { toolUse: { input: JSON.stringify(call.input) } } }),
    block(1, "Stop"),
  ];
  return [
    eventStreamMessage("messageStart", { role: "assistant" }),
    ...wordsOf(answer.text).map((text) => block(0, "Delta", { delta: { text } })),
    block(0, "Stop"),
    ...(callEvents ?? []),
    eventStreamMessage("messageStop", { stopReason }),
    eventStreamMessage("metadata", { usage, metrics }),
  ];
}

/** An event of InvokeModelWithResponseStream. */
export function chunkOf(event: object): Uint8Array {
  return eventStreamMessage("chunk", { bytes: Buffer.from(JSON.stringify(event)).toString("base64") });
}

export const CLOUD_WIRES = {
  gemini: { whole: generated, events: generatedEvents },
  converse: { whole: conversed, events: converseEvents, streamType: EVENT_STREAM },
  invoke: {
    ...WIRES.messages,
    events: (answer) => messageEvents(answer).map(chunkOf),
    streamType: EVENT_STREAM,
  },
} satisfies Record<string, WireFormat>;
