import {
  type CallBodies,
  type MessagePart,
  type ParsedMessage,
  parseMessages,
  parseReply,
  parseRequest,
} from "@evalfarm/protocol";

// Labels the parts of messages. Whatever has no known shape is shown as JSON.

interface Part {
  /** Null for plain text. */
  label: string | null;
  text: string;
  /** A data URL, if the part is an image. */
  image?: string;
}

export interface TraceMessage {
  role: string;
  parts: Part[];
}

export function readable(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);
}

/** The start of a PNG, JPEG, GIF or WebP file. Each API keeps it under another key. */
const BASE64_IMAGE = /(?:"|;base64,)((?:iVBORw0KGgo|\/9j\/|R0lGOD|UklGR.{6}XRUJQ)[A-Za-z\d+/]*=*)"/;

function labelled(part: MessagePart): Part {
  switch (part.kind) {
    case "tool_call":
      return { label: `tool call: ${part.name}`, text: readable(part.arguments) };
    case "tool_result":
      return { label: part.isError ? "tool error" : "tool result", text: part.text };
    case "other": {
      const text = readable(part.value);
      const [, data] = BASE64_IMAGE.exec(text) ?? [];
      // A browser tells these formats apart by their content.
      return { label: part.type, text, ...(data && { image: `data:image/png;base64,${data}` }) };
    }
    default:
      return { label: part.kind === "text" ? null : part.kind, text: part.text };
  }
}

function shown({ role, parts }: ParsedMessage): TraceMessage {
  return { role, parts: parts.map(labelled) };
}

export function messagesOf(transcript: unknown): TraceMessage[] {
  return parseMessages(transcript, "transcript").map(shown);
}

export function exchangeOf({ request, response }: CallBodies): TraceMessage[] {
  return [
    ...(parseRequest(request) ?? parseMessages(request, "user")),
    ...(parseReply(response)?.flat() ?? parseMessages(response, "assistant")),
  ].map(shown);
}
