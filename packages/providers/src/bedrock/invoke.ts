// InvokeModel carries each model's own format, with Bedrock's token counts beside it.
import { messages } from "../anthropic/messages.ts";
import { type JsonObject, countIn, nameIn, recordIn, recordsIn, textIn } from "../fields.ts";
import { chatCompletions } from "../openai/chat-completions.ts";
import type { ModelEndpoint, ReplySummary, StreamReader } from "../provider.ts";
import { converse, tokensOf } from "./converse.ts";

/** The formats of Claude, of Nova, and of the models that copy OpenAI's. */
const FORMATS = [messages, converse, chatCompletions];
/** The fields that hold the text of the other models: Llama, Mistral, Titan and Cohere. */
const TEXT_FIELDS = ["generation", "outputText", "text"];
/** In a stream's last event. */
const METRICS = "amazon-bedrock-invocationMetrics";
const TIER_HEADER = "x-amzn-bedrock-service-tier";
const COUNT_HEADERS = {
  inputTokens: "input",
  outputTokens: "output",
  cacheReadInputTokens: "cache-read-input",
  cacheWriteInputTokens: "cache-write-input",
};

/** The part of another model's reply or event that has its text and its stop reason. */
function resultOf(reply: JsonObject): JsonObject {
  return recordsIn(reply["outputs"] ?? reply["results"] ?? reply["generations"])[0] ?? reply;
}

function textOf(reply: JsonObject): string {
  return TEXT_FIELDS.map((field) => textIn(resultOf(reply)[field])).join("");
}

/** The trace leaves out vectors. */
function summariseOther({
  embedding: _,
  embeddings: __,
  embeddingsByType: ___,
  ...body
}: JsonObject): ReplySummary {
  const { stop_reason, completionReason, finish_reason } = resultOf(body);
  const stopReason = nameIn(stop_reason ?? completionReason ?? finish_reason)?.toLowerCase() ?? null;
  // An embedding has no output, so its input count is all of its usage.
  const tokens = stopReason
    ? null
    : tokensOf({ inputTokens: body["inputTextTokenCount"] ?? body["inputTokenCount"] });
  return { model: null, stopReason, tokens, output: textOf(body), body };
}

function formatOf(event: JsonObject): ModelEndpoint | undefined {
  if (event["type"] === "message_start") return messages;
  if ("messageStart" in event) return converse;
  return "choices" in event ? chatCompletions : undefined;
}

export const invoke: ModelEndpoint = {
  readRequest(request) {
    const isEmbedding =
      ["texts", "inputs", "singleEmbeddingParams", "embeddingConfig"].some((field) => field in request) ||
      ("inputText" in request && !("textGenerationConfig" in request));
    const limit = request["max_gen_len"] ?? recordIn(request["textGenerationConfig"])["maxTokenCount"];
    const known = FORMATS.map((format) => format.readRequest(request)).find(
      ({ maxOutput }) => maxOutput !== null,
    );
    return known ?? { maxOutput: isEmbedding ? 0 : countIn(limit) };
  },
  readReply(reply, request, headers = {}) {
    const known = FORMATS.map((format) => format.readReply(reply, request)).find(Boolean);
    const summary = known ?? summariseOther(reply);
    const counts = Object.entries(COUNT_HEADERS).map(([name, kind]) => [
      name,
      Number(headers[`x-amzn-bedrock-${kind}-token-count`]),
    ]);
    return {
      ...summary,
      tokens: known?.tokens ?? tokensOf(Object.fromEntries(counts) as JsonObject) ?? summary.tokens,
      serviceTier: nameIn(headers[TIER_HEADER]) ?? summary.serviceTier,
    };
  },
  readStream(request, headers = {}) {
    let known: StreamReader | undefined;
    let [last, text]: [JsonObject, string] = [{}, ""];
    return {
      get hasFinalUsage() {
        return METRICS in last || (known?.hasFinalUsage ?? false);
      },
      get isComplete() {
        return METRICS in last || known?.isComplete;
      },
      read(event) {
        known ??= formatOf(event)?.readStream(request);
        [last, text] = [event, text + textOf(event)];
        return known?.read(event) ?? "more";
      },
      summary() {
        const summary = known?.summary() ?? {
          ...summariseOther(last),
          output: text,
          body: { ...last, generation: text },
        };
        const counted = tokensOf(recordIn(last[METRICS]));
        return {
          ...summary,
          tokens: known?.hasFinalUsage ? (summary.tokens ?? counted) : (counted ?? summary.tokens),
          serviceTier: nameIn(headers[TIER_HEADER]) ?? summary.serviceTier,
        };
      },
    };
  },
};
