import { type MessagePart, type ParsedMessage, type TranscriptMessage, partText } from "@evalfarm/protocol";
import { type Json, parseJson } from "@evalfarm/util";

type Role = TranscriptMessage["role"];
export type ToolCall = NonNullable<TranscriptMessage["tool_calls"]>[number];

/** One text, tool call or tool result. APIs group these into messages differently, so they are compared one by one. */
export interface TranscriptEntry {
  role: Role;
  text: string;
  call?: ToolCall;
  /** The id of the call that a tool's result answers. */
  answers?: string | null;
  part: MessagePart;
  /** Entries with the same object here came from one message. */
  source: Partial<ParsedMessage>;
}

const ROLES = new Map<string, Role>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["human", "user"],
]);

/** Text that is not a JSON object or list stays as it is, so that reading it again changes nothing. */
function parseArguments(given: unknown): Json {
  if (typeof given !== "string") return (given ?? {}) as Json;
  const parsed = given.trim() === "" ? {} : parseJson(given);
  return typeof parsed === "object" && parsed !== null ? (parsed as Json) : given;
}

/** The text that stands for a part, and by which it is known when it is sent again. A part with none is left out. */
export type PartReader = (part: MessagePart) => string;

/** Graders get no reasoning, which only some providers show. */
export const withoutReasoning: PartReader = (part) => (part.kind === "reasoning" ? "" : partText(part));

export function entriesOf(messages: readonly ParsedMessage[], read: PartReader): TranscriptEntry[] {
  let source = {};
  return messages.flatMap((message) => {
    if (!message.isFragment) source = message;
    return message.parts.flatMap((part): TranscriptEntry | [] => {
      if (part.kind === "tool_result") {
        return { role: "tool", text: part.text, answers: part.id, part, source };
      }
      if (part.kind === "tool_call") {
        const call = { id: part.id, name: part.name, arguments: parseArguments(part.arguments) };
        return { role: "assistant", text: "", call, part, source };
      }
      const text = read(part);
      return text === "" ? [] : { role: ROLES.get(message.role) ?? "assistant", text, part, source };
    });
  });
}

export function messagesFrom(entries: readonly TranscriptEntry[]): TranscriptMessage[] {
  const messages: TranscriptMessage[] = [];
  for (const [index, { role, text, call, answers, source }] of entries.entries()) {
    let message = messages.at(-1);
    if (role === "tool" || message?.role !== role || entries[index - 1]?.source !== source) {
      messages.push((message = { role, content: "" }));
    }
    message.content += message.content && text ? `\n${text}` : text;
    if (call) (message.tool_calls ??= []).push(call);
    if (answers) message.tool_call_id = answers;
  }
  return messages;
}
