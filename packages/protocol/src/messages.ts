// Reads the messages of every provider's API, and of Inspect, for graders and for the trace view.
// The report's page bundles this file, so it imports no schema.
import { isRecord } from "@evalfarm/util";
import type { CallBodies } from "./attempts.ts";

export type MessagePart =
  | { kind: "text" | "reasoning" | "refusal" | "error"; text: string }
  /** `value` is the block as it was sent, which may hold images. */
  | { kind: "tool_call"; id: string | null; name: string; arguments: unknown; value: unknown }
  | { kind: "tool_result"; id: string | null; text: string; isError: boolean; value: unknown }
  /** An image, or anything else that has no text. */
  | { kind: "other"; type: string | null; value: unknown };

export interface ParsedMessage {
  role: string;
  parts: MessagePart[];
  /** Set for an item of the Responses API that is only a part of a message. */
  isFragment?: boolean;
}

const TOOL_CALL = /^(?:\w+_)?tool_use$|^\w+_call$/;
const TOOL_RESULT = /^(?:\w+_)?tool_result$|^\w+_call_output$/;

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : value === null || value === undefined || value === "" ? [] : [value];
}

function firstText(...values: unknown[]): string | null {
  return values.find((value): value is string => typeof value === "string" && value !== "") ?? null;
}

/** A part's text. An image is only named, since its data is long and unreadable. */
export function partText(part: MessagePart): string {
  if (part.kind === "tool_call") return part.name;
  if (part.kind !== "other") return part.text;
  const isMedia = /image|audio|video|file|document/.test(part.type ?? "");
  return isMedia ? `[${part.type}]` : JSON.stringify(part.value ?? null);
}

function textOf(content: unknown): string {
  return partsOf(content).map(partText).join("\n");
}

function toolCall(call: unknown): MessagePart {
  if (!isRecord(call)) return { kind: "other", type: "tool call", value: call };
  const fields = [call["function"], call["custom"]].find(isRecord) ?? call;
  // A provider's own tool, such as `web_search_call`, is named only by its type.
  const type = firstText(call["type"])?.replace(/_call$/, "");
  return {
    kind: "tool_call",
    id: firstText(call["call_id"], call["id"]),
    name: firstText(fields["name"], fields["function"], type) ?? "",
    // A streamed block of Anthropic's keeps the empty `input` that it started with.
    arguments: fields["partial_json"] || (fields["input"] ?? fields["arguments"] ?? fields["action"]),
    value: call,
  };
}

function toolResult(result: Record<string, unknown>): MessagePart {
  const { error } = result;
  const failure = (isRecord(error) && error["message"]) || error || null;
  return {
    kind: "tool_result",
    id: firstText(result["tool_use_id"], result["call_id"], result["tool_call_id"]),
    text: [result["content"] ?? result["output"], failure].map(textOf).filter(Boolean).join("\n"),
    isError: Boolean(result["is_error"] || error),
    value: result,
  };
}

/** Gemini and Bedrock name a block's kind by its key. This gives it a `type` instead, or drops one that is only a marker. */
function typed(block: unknown): unknown[] {
  if (!isRecord(block) || "type" in block) return [block];
  if (block["thought"] === true) return [{ type: "thinking", thinking: block["text"] }];
  const [key, value] = Object.entries(block).find(([, each]) => isRecord(each)) ?? [""];
  if (!isRecord(value) || "text" in block) return [block];
  const id = value["toolUseId"] ?? value["id"];
  switch (key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase())) {
    case "functionCall":
    case "toolUse":
      return [{ type: "tool_use", id, name: value["name"], input: value["args"] ?? value["input"] }];
    case "functionResponse":
      return [{ type: "tool_result", tool_use_id: id, content: JSON.stringify(value["response"] ?? {}) }];
    case "toolResult": {
      const content = listOf(value["content"]).map((part) =>
        isRecord(part) && "json" in part ? JSON.stringify(part["json"]) : part,
      );
      return [{ type: "tool_result", tool_use_id: id, content, is_error: value["status"] === "error" }];
    }
    case "reasoningContent":
      return [{ type: "thinking", thinking: value["reasoningText"] }];
    case "citationsContent":
      return listOf(value["content"]);
    case "cachePoint":
      return [];
    case "inlineData":
    case "fileData":
      return [{ type: "file", ...block }];
    default:
      return [/^(?:image|document|video|audio)$/.test(key) ? { type: key, ...block } : block];
  }
}

function partsOf(content: unknown): MessagePart[] {
  return listOf(content)
    .flatMap(typed)
    .map((block): MessagePart => {
      if (typeof block === "string") return { kind: "text", text: block };
      if (!isRecord(block)) return { kind: "other", type: null, value: block };
      const type = firstText(block["type"]) ?? "";
      if (TOOL_CALL.test(type)) return toolCall(block);
      if (TOOL_RESULT.test(type)) return toolResult(block);
      if (/^(?:(?:redacted_)?thinking|reasoning)$/.test(type)) {
        return {
          kind: "reasoning",
          text: textOf(block[type] ?? block["summary"]) || textOf(block["content"]),
        };
      }
      if (type === "refusal") return { kind: "refusal", text: textOf(block["refusal"]) };
      if (typeof block["text"] === "string") return { kind: "text", text: block["text"] };
      return { kind: "other", type: type || null, value: block };
    });
}

const ASIDES = ["reasoning", "refusal", "error"] as const;
const SPEAKERS: Partial<Record<MessagePart["kind"], string>> = {
  tool_call: "assistant",
  reasoning: "assistant",
  tool_result: "tool",
};

function parseMessage(item: unknown, defaultRole: string): ParsedMessage {
  // Gemini's content, whose role is optional.
  if (isRecord(item) && "parts" in item && !("content" in item)) {
    const role = firstText(item["role"]) ?? defaultRole;
    return { role: role === "model" ? "assistant" : role, parts: partsOf(item["parts"]) };
  }
  if (!isRecord(item) || typeof item["role"] !== "string") {
    const parts = partsOf([item]);
    const speaker = SPEAKERS[parts[0]?.kind ?? "text"];
    return { role: speaker ?? defaultRole, parts, isFragment: speaker !== undefined };
  }
  const { role } = item;
  if (role === "tool" || role === "function") return { role, parts: [toolResult(item)] };
  // Some routers send the reasoning under both of its names.
  const fields = { ...item, reasoning: item["reasoning_content"] || item["reasoning"] } as typeof item;
  const asides = ASIDES.flatMap((kind) => (fields[kind] ? { kind, text: textOf(fields[kind]) } : []));
  const calls = [...listOf(item["tool_calls"]), ...listOf(item["function_call"])];
  return { role, parts: [...asides, ...partsOf(item["content"]), ...calls.map(toolCall)] };
}

/** @param defaultRole for an item that has none. */
export function parseMessages(items: unknown, defaultRole: string): ParsedMessage[] {
  return listOf(items).map((item) => parseMessage(item, defaultRole));
}

/** The messages of a request's body, with its system prompt first. Null if it has none. */
export function parseRequest(request: CallBodies["request"]): ParsedMessage[] | null {
  if (!isRecord(request)) return null;
  const items = request["messages"] ?? request["contents"] ?? request["input"] ?? request["prompt"];
  if (items === undefined) return null;
  const instruction = request["systemInstruction"] ?? request["system_instruction"];
  const rules = partsOf(
    isRecord(instruction) ? instruction["parts"] : (request["system"] ?? request["instructions"]),
  );
  return [...(rules.length > 0 ? [{ role: "system", parts: rules }] : []), ...parseMessages(items, "user")];
}

/** The messages of each choice in a reply's body. Null if a model did not write it, as with an error or embeddings. */
export function parseReply(reply: CallBodies["response"]): ParsedMessage[][] | null {
  if (!isRecord(reply)) return null;
  const { choices, candidates, output, output_text, content, generation }: Record<string, unknown> = reply;
  const assistant = (message: object): ParsedMessage[] => [
    parseMessage({ ...message, role: "assistant" }, ""),
  ];
  if (Array.isArray(choices)) {
    return choices
      .filter(isRecord)
      .map(({ message, text }) => assistant(isRecord(message) ? message : { content: text }));
  }
  if (Array.isArray(candidates)) {
    return candidates.filter(isRecord).map((candidate) => parseMessages(candidate["content"], "assistant"));
  }
  if (isRecord(output) && isRecord(output["message"])) return [assistant(output["message"])];
  if (typeof generation === "string") return [assistant({ content: generation })];
  // A stream that broke off has only its text so far.
  if (Array.isArray(output)) return [parseMessages(output.length > 0 ? output : output_text, "assistant")];
  return Array.isArray(content) ? [assistant({ content })] : null;
}
