import { transcriptOf } from "@evalfarm/graders";
import { type TranscriptMessage, parseMessages } from "@evalfarm/protocol";
import { type Json, UserError, asText, isRecord } from "@evalfarm/util";

const ROLES = ["system", "developer", "user", "human", "assistant", "tool"];

/**
 * The messages of an input that lists some, as Anthropic's or OpenAI's API writes them. Null for any other input.
 * @throws UserError for a message that could not be sent as it is written.
 */
export function messagesIn(input: Json): TranscriptMessage[] | null {
  const isMessage = (item: Json): boolean =>
    isRecord(item) && "role" in item && ("content" in item || "tool_calls" in item);
  if (!Array.isArray(input) || input.length === 0 || !input.every(isMessage)) return null;
  for (const [index, { role, parts }] of parseMessages(input, "").entries()) {
    const which = `message ${index + 1} of the input`;
    if (!ROLES.includes(role)) {
      throw new UserError(`${which} has the role "${role}". Use system, user, assistant or tool`);
    }
    if (parts.some(({ kind }) => kind === "other")) {
      throw new UserError(`${which} has a part that is not text. List images and PDFs in \`attachments\``);
    }
  }
  const messages = transcriptOf(input, []);
  if (messages.some(({ role }) => role === "user")) return messages;
  throw new UserError("the input's messages have none from the user. Add one");
}

/** The messages that an input opens a conversation with. */
export function openingOf(input: Json): TranscriptMessage[] {
  return messagesIn(input) ?? [{ role: "user", content: asText(input) }];
}
