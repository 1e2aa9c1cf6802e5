import {
  BadRequest,
  type ChatMessage,
  type ChatModel,
  type ChatReply,
  ContextOverflow,
} from "@evalfarm/providers";
import { truncate } from "@evalfarm/util";
import type * as z from "zod";

/** The share to keep of a prompt that overflowed the context. A rejected call is free, so the steps are small. */
const SHRINK_FACTOR = 0.7;
const MIN_OPENING_CHARS = 500;
/** No model has a smaller context, so a reply truncated at fewer total tokens hit some other limit. */
const MIN_CONTEXT_TOKENS = 512;

interface ConversationSettings {
  system: string;
  /** Renders what precedes the first question, in about `maxChars` characters. */
  opening: (maxChars: number, mayAttach: boolean) => Pick<ChatMessage, "content" | "files">;
  /** How much of the context to leave free for the reply. */
  replyTokens: number;
}

type Conversation = (question: string, schema?: z.ZodType) => Promise<ChatReply>;

/** Returns a function that asks the next question, shortening the opening until prompt and reply fit the context. */
export function startConversation(
  model: ChatModel,
  { system, opening, replyTokens }: ConversationSettings,
): Conversation {
  const turns: ChatMessage[] = [];
  let [maxChars, mayAttach] = [Infinity, true];
  const shortened = (text: string, files: ChatMessage["files"]): ChatMessage[] =>
    turns.map(({ role, content }, index) => {
      if (index === 0) return { role, files, content: `${text}\n\n${content}` };
      return { role, content: role === "user" ? content : truncate(content, maxChars / 4) };
    });

  return async (question, schema) => {
    turns.push({ role: "user", content: question });
    for (;;) {
      const { content: text, files } = opening(maxChars, mayAttach);
      const messages = shortened(text, files);
      const [chars, canShorten] = [Math.min(maxChars, text.length), maxChars > MIN_OPENING_CHARS];
      const reply = await model({ system, messages, schema }).catch((error: unknown) => {
        if (files && error instanceof BadRequest) mayAttach = false;
        else if (!(error instanceof ContextOverflow && canShorten)) throw error;
        return null;
      });
      // The model takes no images or PDFs, so ask again without them.
      if (files && !mayAttach) continue;
      let excessChars = 0;
      if (reply) {
        const { wasCutOff, inputTokens, outputTokens } = reply;
        const filledContext =
          wasCutOff && outputTokens < replyTokens && inputTokens + outputTokens >= MIN_CONTEXT_TOKENS;
        if (!filledContext || !canShorten) {
          // Anthropic's API rejects an empty turn.
          turns.push({ role: "assistant", content: reply.text.trim() || "(no answer)" });
          return reply;
        }
        const charsPerToken =
          JSON.stringify([system, messages.map(({ content }) => content)]).length / inputTokens;
        excessChars = (replyTokens - outputTokens) * charsPerToken;
      }
      const shrunk = Math.min(SHRINK_FACTOR * chars, chars - excessChars);
      maxChars = Math.floor(Math.max(MIN_OPENING_CHARS, shrunk));
    }
  };
}
