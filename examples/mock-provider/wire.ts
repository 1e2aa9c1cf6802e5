// Formats an answer for each API. The compiler checks the fields against the types of the providers' own SDKs.
import type Anthropic from "@anthropic-ai/sdk";
import type OpenAI from "openai";

type DeepPartial<Value> = Value extends object ? { [Key in keyof Value]?: DeepPartial<Value[Key]> } : Value;

/** `input` excludes cached tokens, and `output` includes reasoning. */
export interface MockUsage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  reasoning: number;
}

export interface MockAnswer {
  model: string;
  text: string;
  /** A tool to call after the text. Chat Completions ignores it. */
  call?: { id: string; name: string; input: Record<string, unknown> };
  usage: MockUsage;
  isTruncated: boolean;
}

export interface WireFormat {
  whole(answer: MockAnswer): object;
  /** The content type of a stream. Default: server-sent events. */
  streamType?: string;
  events(answer: MockAnswer, withUsage: boolean): (string | Uint8Array)[];
}

export function wordsOf(text: string): string[] {
  return text.split(/(?<= )/);
}

function namedEvent(event: { type?: string }): string {
  return `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
}

function message({ model, text, call, usage, isTruncated }: MockAnswer): DeepPartial<Anthropic.Message> {
  return {
    id: "msg_mock",
    type: "message",
    role: "assistant",
    model,
    content: [{ type: "text", text }, ...(call ? [{ type: "tool_use", ...call } as const] : [])],
    stop_reason: isTruncated ? "max_tokens" : call ? "tool_use" : "end_turn",
    usage: {
      input_tokens: usage.input,
      cache_read_input_tokens: usage.cacheRead,
      cache_creation_input_tokens: usage.cacheWrite,
      output_tokens: usage.output,
      output_tokens_details: { thinking_tokens: usage.reasoning },
    },
  };
}

export function messageEvents(answer: MockAnswer): { type?: string }[] {
  const { stop_reason, usage = {}, ...start } = message(answer);
  const { output_tokens, output_tokens_details, ...input } = usage;
  const { call } = answer;
  const callEvents: DeepPartial<Anthropic.RawMessageStreamEvent>[] = call
    ? [
        { type: "content_block_start", index: 1, content_block: { type: "tool_use", ...call, input: {} } },
        {
          type: "content_block_delta",
          index: 1,
          delta: { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
        },
        { type: "content_block_stop", index: 1 },
      ]
    : [];
  const events: DeepPartial<Anthropic.RawMessageStreamEvent>[] = [
    {
      type: "message_start",
      message: { ...start, content: [], stop_reason: null, usage: { ...input, output_tokens: 1 } },
    },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    ...wordsOf(answer.text).map(
      (text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } }) as const,
    ),
    { type: "content_block_stop", index: 0 },
    ...callEvents,
    {
      type: "message_delta",
      delta: { stop_reason },
      usage: { input_tokens: null, output_tokens, output_tokens_details },
    },
    { type: "message_stop" },
  ];
  return events;
}

function chatUsage({
  input,
  output,
  cacheRead,
  cacheWrite,
  reasoning,
}: MockUsage): DeepPartial<OpenAI.CompletionUsage> {
  const prompt_tokens = input + cacheRead + cacheWrite;
  return {
    prompt_tokens,
    completion_tokens: output,
    total_tokens: prompt_tokens + output,
    prompt_tokens_details: { cached_tokens: cacheRead, cache_write_tokens: cacheWrite },
    completion_tokens_details: { reasoning_tokens: reasoning },
  };
}

function completion({ model, text, usage, isTruncated }: MockAnswer): DeepPartial<OpenAI.ChatCompletion> {
  const finish_reason = isTruncated ? "length" : "stop";
  const choices = [{ index: 0, message: { role: "assistant", content: text }, finish_reason } as const];
  return { id: "chatcmpl-mock", object: "chat.completion", model, choices, usage: chatUsage(usage) };
}

function completionEvents({ model, text, usage, isTruncated }: MockAnswer, withUsage: boolean): string[] {
  const chunks: DeepPartial<OpenAI.ChatCompletionChunk>[] = [
    { choices: [{ index: 0, delta: { role: "assistant", content: "" } }] },
    ...wordsOf(text).map((content) => ({ choices: [{ index: 0, delta: { content } }] })),
    { choices: [{ index: 0, delta: {}, finish_reason: isTruncated ? "length" : "stop" }] },
    ...(withUsage ? [{ choices: [], usage: chatUsage(usage) }] : []),
  ];
  const head = { id: "chatcmpl-mock", object: "chat.completion.chunk", model };
  return [...chunks.map((chunk) => JSON.stringify({ ...head, ...chunk })), "[DONE]"].map(
    (data) => `data: ${data}\n\n`,
  );
}

function response({
  model,
  text,
  call,
  usage,
  isTruncated,
}: MockAnswer): DeepPartial<OpenAI.Responses.Response> {
  const input_tokens = usage.input + usage.cacheRead + usage.cacheWrite;
  return {
    id: "resp_mock",
    object: "response",
    model,
    status: isTruncated ? "incomplete" : "completed",
    incomplete_details: isTruncated ? { reason: "max_output_tokens" } : null,
    output: [
      { type: "message", role: "assistant", content: [{ type: "output_text", text, annotations: [] }] },
      ...(call
        ? [
            {
              type: "function_call",
              call_id: call.id,
              name: call.name,
              arguments: JSON.stringify(call.input),
            } as const,
          ]
        : []),
    ],
    usage: {
      input_tokens,
      output_tokens: usage.output,
      total_tokens: input_tokens + usage.output,
      input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      output_tokens_details: { reasoning_tokens: usage.reasoning },
    },
  };
}

function responseEvents(answer: MockAnswer): string[] {
  const whole = response(answer);
  const place = { output_index: 0, content_index: 0 };
  const events: DeepPartial<OpenAI.Responses.ResponseStreamEvent>[] = [
    {
      type: "response.created",
      response: { id: whole.id, model: whole.model, status: "in_progress", output: [] },
    },
    {
      type: "response.output_item.added",
      output_index: 0,
      item: { type: "message", role: "assistant", content: [] },
    },
    {
      type: "response.content_part.added",
      ...place,
      part: { type: "output_text", text: "", annotations: [] },
    },
    ...wordsOf(answer.text).map(
      (delta) => ({ type: "response.output_text.delta", ...place, delta }) as const,
    ),
    ...(whole.output ?? []).map(
      (item, output_index) => ({ type: "response.output_item.done", output_index, item }) as const,
    ),
    { type: answer.isTruncated ? "response.incomplete" : "response.completed", response: whole },
  ];
  return events.map(namedEvent);
}

export const WIRES = {
  messages: { whole: message, events: (answer) => messageEvents(answer).map(namedEvent) },
  chat: { whole: completion, events: completionEvents },
  responses: { whole: response, events: responseEvents },
} satisfies Record<string, WireFormat>;
