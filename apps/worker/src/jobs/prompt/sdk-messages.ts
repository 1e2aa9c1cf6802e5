import type {
  LanguageModelV3Content,
  LanguageModelV3FilePart,
  LanguageModelV3Message,
} from "@ai-sdk/provider";
import type { TranscriptMessage } from "@evalfarm/protocol";
import { type Json, parseJson } from "@evalfarm/util";

type AssistantParts = Extract<LanguageModelV3Message, { role: "assistant" }>["content"];

function textParts(text: string): { type: "text"; text: string }[] {
  return text === "" ? [] : [{ type: "text", text }];
}

/**
 * @param from the first message to convert. The earlier ones only name the tools whose results follow.
 * @param files go with the user's last message, ahead of its text.
 */
export function toSdkMessages(
  messages: readonly TranscriptMessage[],
  from: number,
  files: readonly LanguageModelV3FilePart[] = [],
): LanguageModelV3Message[] {
  const calls = messages.flatMap(({ tool_calls = [] }) => tool_calls);
  const last = messages.findLast(({ role }) => role === "user");
  return messages.slice(from).map((message): LanguageModelV3Message => {
    const { role, content, tool_calls = [], tool_call_id: toolCallId = "" } = message;
    if (role === "system") return { role, content };
    if (role === "user") {
      const hasFiles = message === last && files.length > 0;
      return {
        role,
        content: hasFiles ? [...files, ...textParts(content)] : [{ type: "text", text: content }],
      };
    }
    if (role === "tool") {
      const toolName = calls.findLast(({ id }) => id === toolCallId)?.name ?? "";
      const output = { type: "text", value: content } as const;
      return { role, content: [{ type: "tool-result", toolCallId, toolName, output }] };
    }
    const called = tool_calls.map(
      ({ id, name, arguments: input }) =>
        ({ type: "tool-call", toolCallId: id ?? "", toolName: name, input }) as const,
    );
    return { role, content: [...textParts(content), ...called] };
  });
}

/** A reply for the transcript, and for the next request, which must return the signatures of its reasoning. */
export function fromSdkReply(
  content: readonly LanguageModelV3Content[],
): [TranscriptMessage, LanguageModelV3Message] {
  const message: TranscriptMessage = { role: "assistant", content: "" };
  const parts: AssistantParts = [];
  for (const part of content) {
    const providerOptions = part.providerMetadata;
    if (part.type === "text") message.content += part.text;
    if (part.type === "reasoning" || (part.type === "text" && part.text !== "")) {
      parts.push({ type: part.type, text: part.text, providerOptions });
    } else if (part.type === "tool-call") {
      const { toolCallId, toolName } = part;
      const input = (parseJson(part.input || "{}") ?? part.input) as Json;
      (message.tool_calls ??= []).push({ id: toolCallId, name: toolName, arguments: input });
      parts.push({ type: "tool-call", toolCallId, toolName, input, providerOptions });
    }
  }
  return [message, { role: "assistant", content: parts }];
}
