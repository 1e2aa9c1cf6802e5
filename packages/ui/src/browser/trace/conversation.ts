import type { CallBodies } from "@evalfarm/protocol";
import { type Json, isRecord } from "@evalfarm/util";

// Reads the messages of Anthropic's and OpenAI's APIs, and of Inspect. Whatever has another shape is shown as JSON.

interface Part {
  /** Null for plain text. */
  label: string | null;
  text: string;
}

export interface TraceMessage {
  role: string;
  parts: Part[];
}

export function readable(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : value === null || value === undefined || value === "" ? [] : [value];
}

function toolCall(call: unknown): Part {
  if (!isRecord(call)) return { label: "tool call", text: readable(call) };
  const fields = isRecord(call["function"]) ? call["function"] : call;
  const name = readable(fields["name"] ?? fields["function"]);
  return { label: `tool call: ${name}`, text: readable(fields["input"] ?? fields["arguments"]) };
}

function labelled(label: string, content: unknown): Part[] {
  const texts = partsOf(content).map(({ text }) => text);
  return [{ label, text: texts.join("\n") }];
}

function partsOf(content: unknown): Part[] {
  return listOf(content).flatMap((block): Part[] => {
    if (!isRecord(block)) return [{ label: null, text: readable(block) }];
    const { type, text } = block;
    switch (type) {
      case "tool_use":
      case "server_tool_use":
      case "function_call":
        return [toolCall(block)];
      case "tool_result":
      case "function_call_output":
        return labelled(
          block["is_error"] ? "tool error" : "tool result",
          block["content"] ?? block["output"],
        );
      case "thinking":
      case "reasoning":
        return labelled("reasoning", block[type] ?? block["summary"]);
      default:
        if (typeof text === "string") return [{ label: null, text }];
        return [{ label: typeof type === "string" ? type : null, text: readable(block) }];
    }
  });
}

function messageOf(item: unknown, role: string): TraceMessage {
  if (!isRecord(item) || typeof item["role"] !== "string") {
    const type = isRecord(item) ? item["type"] : null;
    const speaker = type === "function_call_output" ? "tool" : type === "function_call" ? "assistant" : role;
    return { role: speaker, parts: partsOf(item) };
  }
  const asides = ["reasoning_content", "refusal", "error"].flatMap((name) =>
    item[name] ? labelled(name.replace("_content", ""), item[name]) : [],
  );
  const parts = [...asides, ...partsOf(item["content"]), ...listOf(item["tool_calls"]).map(toolCall)];
  return { role: item["role"], parts: parts.length > 0 ? parts : [{ label: null, text: readable(item) }] };
}

/** @param role the default for an item that has none. */
export function messagesOf(transcript: unknown, role = "transcript"): TraceMessage[] {
  return listOf(transcript).map((item) => messageOf(item, role));
}

function replyOf(response: Json): unknown {
  if (!isRecord(response)) return response;
  const { choices, output } = response;
  if (!Array.isArray(choices)) return output ?? response;
  return choices.map((choice) => (isRecord(choice) && choice["message"]) || choice);
}

export function exchangeOf({ request, response }: CallBodies): TraceMessage[] {
  const { system, instructions, messages, input }: Record<string, unknown> = isRecord(request) ? request : {};
  const rules = partsOf(system ?? instructions);
  return [
    ...(rules.length > 0 ? [{ role: "system", parts: rules }] : []),
    ...messagesOf(messages ?? input ?? request, "user"),
    ...messagesOf(replyOf(response), "assistant"),
  ];
}
