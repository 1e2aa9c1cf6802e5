import {
  type CallBodies,
  HUNG_UP,
  type ModelCall,
  type TranscriptMessage,
  parseMessages,
  parseReply,
  parseRequest,
} from "@evalfarm/protocol";
import { type Json, asText, isRecord } from "@evalfarm/util";
import { CallHistory } from "./transcript/call-history.ts";
import {
  type PartReader,
  type TranscriptEntry,
  entriesOf,
  messagesFrom,
  withoutReasoning,
} from "./transcript/entries.ts";

export type { TranscriptEntry };

type TracedCall = CallBodies & Partial<Pick<ModelCall, "method" | "path" | "error">>;

/** The system message that ends a transcript with a gap, so that no grader takes it for the whole. */
export const INCOMPLETE = "[Incomplete: a model's reply was too large to keep.]";

const NO_CONVERSATION =
  /\/(?:embeddings|moderations|rerank|count[_-]tokens|input_tokens|compact)$|:countTokens$|^\/models\b[^:]*$/;

/** With the Responses API the provider may hold the history, and a request then has only what is new. */
function continuationOf(request: Json, index: number): string | null {
  if (!isRecord(request)) return null;
  if (request["previous_response_id"]) return `after ${asText(request["previous_response_id"])}`;
  return request["conversation"] ? `turn ${index}` : null;
}

function conversationIn(calls: readonly TracedCall[], read: PartReader): TranscriptEntry[] {
  const history = new CallHistory();
  let [replies, isIncomplete] = [0, false];
  for (const [index, { request, response, path = "", error = null }] of calls.entries()) {
    const [reply] = parseReply(response) ?? [];
    const isOtherAnswer = !reply && error === null && isRecord(response) && !response["error"];
    if (NO_CONVERSATION.test(path) || isOtherAnswer) continue;
    const sent = entriesOf(parseRequest(request) ?? [], read);
    if (history.addRequest(sent, continuationOf(request, replies))) isIncomplete = false;
    // An app may stop reading a stream once it has what it needs. If it asks again instead, it had nothing.
    const wasUsed =
      error === null || (error === HUNG_UP && asText(calls[index + 1]?.request ?? null) !== asText(request));
    if (!wasUsed) continue;
    replies++;
    if (reply) history.addReply(entriesOf(reply, read));
    // The gateway keeps only the start of a body that is too large, as text.
    else isIncomplete ||= typeof response === "string";
  }
  const gap = isIncomplete ? [{ role: "system", content: INCOMPLETE }] : [];
  return [...history.entries, ...entriesOf(parseMessages(gap, "system"), read)];
}

/** The app's conversation: the one that it reported, or else the one in its model calls. */
export function transcriptEntries(
  reported: Json,
  calls: readonly TracedCall[],
  read: PartReader,
): TranscriptEntry[] {
  if (reported === null) {
    return conversationIn(
      calls.filter(({ method }) => !method),
      read,
    );
  }
  const wrapped = isRecord(reported) && "messages" in reported ? parseRequest(reported) : null;
  return entriesOf(wrapped ?? parseMessages(reported, "assistant"), read);
}

/** The app's conversation, as graders get it. */
export function transcriptOf(reported: Json, calls: readonly TracedCall[]): TranscriptMessage[] {
  return messagesFrom(transcriptEntries(reported, calls, withoutReasoning));
}

/** A conversation as a judge reads it. The system prompt and the ids of tool calls would tell which version held it. */
export function dialogueOf(messages: readonly TranscriptMessage[]): string {
  const spoken = messages.filter(({ role }) => role !== "system");
  return JSON.stringify(
    spoken.map(({ role, content, tool_calls }) => ({
      role,
      content,
      tool_calls: tool_calls?.map(({ id: _, ...call }) => call),
    })),
  );
}
