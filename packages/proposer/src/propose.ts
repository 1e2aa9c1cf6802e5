import type { ChatModel } from "@evalfarm/providers";
import { startConversation } from "./conversation.ts";
import { type ProposedEdit, InvalidReply, readProposal } from "./edits.ts";
import { GROUP_FAILURES, PROPOSE_EDIT, systemPrompt } from "./prompts.ts";
import { ANY_EDITS, oneShortEdit } from "./reply-schema.ts";
import { type ProposerInput, renderBrief } from "./render-brief.ts";

const MAX_TRIES = 3;
/** Deliberately low, so that a reply sized by it fits its token limit in nearly any writing system. */
const CHARS_PER_TOKEN = 1.5;
/** With `max_tokens` up to this, a reply has room for only one short edit. */
const SHORT_REPLY_TOKENS = 1000;
/** The assumed length of a reply that was truncated before any visible text. */
const DEFAULT_REPLY_CHARS = 2000;

interface ProposeOptions extends ProposerInput {
  guidance: string | undefined;
  maxTokens: number | undefined;
}

/** Proposes one step's edit. After a stall the model first groups the failures by cause, which is `groups`. */
export async function propose(
  options: ProposeOptions,
  model: ChatModel,
): Promise<ProposedEdit & { groups: string | null }> {
  const { brief, editable, maxTokens = Infinity } = options;
  const ask = startConversation(model, {
    system: systemPrompt(brief, options.guidance),
    opening: (maxChars, mayAttach) => renderBrief(options, maxChars, mayAttach),
    replyTokens: Math.min(maxTokens, SHORT_REPLY_TOKENS),
  });
  const groups = brief.stalled && brief.failures.length > 0 ? (await ask(GROUP_FAILURES)).text : null;
  let replyChars = maxTokens * CHARS_PER_TOKEN;
  let isShort = maxTokens <= SHORT_REPLY_TOKENS;
  for (let tries = 1, question = PROPOSE_EDIT; ; tries++) {
    const schema = isShort || tries === MAX_TRIES ? oneShortEdit(editable, replyChars) : ANY_EDITS;
    const { text, wasCutOff } = await ask(question, schema);
    try {
      if (wasCutOff) throw new InvalidReply("it was cut off, and must be shorter");
      return { ...readProposal(text, editable, brief), groups };
    } catch (error) {
      if (!(error instanceof InvalidReply)) throw error;
      if (tries === MAX_TRIES) {
        const cause = wasCutOff ? "it was cut off. Raise max_tokens in propose" : error.message;
        throw new Error(`none of ${tries} replies could be used. The last: ${cause}`, { cause: error });
      }
      if (wasCutOff) {
        [isShort, replyChars] = [true, Math.min(replyChars, text.length || DEFAULT_REPLY_CHARS) / 2];
      }
      question = `That reply cannot be used: ${error.message}. No file has changed. Answer again, with one JSON object.`;
    }
  }
}
