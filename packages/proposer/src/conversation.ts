import { ContextOverflow, type Message, type Model, type Prompt, type Reply } from "@evalfarm/chat";
import { truncate } from "@evalfarm/util";

/** What is kept of a prompt that did not fit. A refusal costs nothing, so the steps are small. */
const SHRINK_FACTOR = 0.7;
const MIN_OPENING_CHARS = 500;
/** No model's context is smaller, so a reply that is cut off before it has met some other limit. */
const MIN_CONTEXT_TOKENS = 512;

export interface ConversationSettings {
  system: string;
  /** The text before the first question, in about this many characters. */
  opening: (maxChars: number) => string;
  /** What the prompt must leave of the context. */
  replyTokens: number;
}

export type Ask = (question: string, schema?: Prompt["schema"]) => Promise<Reply>;

/** A conversation whose opening is shortened until the model's context holds both the prompt and the reply. */
export function startConversation(model: Model, { system, opening, replyTokens }: ConversationSettings): Ask {
  const turns: Message[] = [];
  let maxChars = Infinity;
  const shortened = (text: string): Message[] =>
    turns.map(({ role, content }, index) => {
      if (index === 0) return { role, content: `${text}\n\n${content}` };
      return { role, content: role === "user" ? content : truncate(content, maxChars / 4) };
    });

  return async (question, schema) => {
    turns.push({ role: "user", content: question });
    for (;;) {
      const text = opening(maxChars);
      const messages = shortened(text);
      const [chars, canShorten] = [Math.min(maxChars, text.length), maxChars > MIN_OPENING_CHARS];
      const reply = await model({ system, messages, schema }).catch((error: unknown) => {
        if (error instanceof ContextOverflow && canShorten) return null;
        throw error;
      });
      let excessChars = 0;
      if (reply) {
        const { wasCutOff, inputTokens, outputTokens } = reply;
        const filledContext =
          wasCutOff && outputTokens < replyTokens && inputTokens + outputTokens >= MIN_CONTEXT_TOKENS;
        if (!filledContext || !canShorten) {
          // Anthropic's API refuses an empty turn.
          turns.push({ role: "assistant", content: reply.text.trim() || "(no answer)" });
          return reply;
        }
        const charsPerToken = JSON.stringify([system, messages]).length / inputTokens;
        excessChars = (replyTokens - outputTokens) * charsPerToken;
      }
      maxChars = Math.floor(
        Math.max(MIN_OPENING_CHARS, Math.min(SHRINK_FACTOR * chars, chars - excessChars)),
      );
    }
  };
}
