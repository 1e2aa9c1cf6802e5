import { sum } from "@evalfarm/util";
import { type JsonObject, countIn, nameIn, recordIn, recordsIn, textIn } from "../fields.ts";
import type { ModelEndpoint, ReplySummary, StreamReader } from "../provider.ts";
import type { TokenCounts } from "../tokens.ts";

/** The content block fields that stream deltas append to. */
const DELTA_FIELDS = ["text", "thinking", "partial_json"] as const;
const US_ONLY_PRICE_FACTOR = 1.1;

function tokensOf(usage: JsonObject): TokenCounts | null {
  if (countIn(usage["input_tokens"]) === null || countIn(usage["output_tokens"]) === null) return null;
  // Compaction is billed, but the top-level counts leave it out.
  const parts = [usage, ...recordsIn(usage["iterations"]).filter(({ type }) => type === "compaction")];
  const total = (count: (part: JsonObject) => unknown): number =>
    sum(parts, (part) => countIn(count(part)) ?? 0);
  const cacheWrite = total((part) => part["cache_creation_input_tokens"]);
  const forAnHour = total((part) => recordIn(part["cache_creation"])["ephemeral_1h_input_tokens"]);
  return {
    input: total((part) => part["input_tokens"]),
    cacheRead: total((part) => part["cache_read_input_tokens"]),
    cacheWrite,
    cacheWriteHour: Math.min(cacheWrite, forAnHour),
    output: total((part) => part["output_tokens"]),
    reasoning: countIn(recordIn(usage["output_tokens_details"])["thinking_tokens"]),
    webSearches: countIn(recordIn(usage["server_tool_use"])["web_search_requests"]) ?? 0,
  };
}

function summarise(message: JsonObject): ReplySummary {
  const usage = recordIn(message["usage"]);
  return {
    model: nameIn(message["model"]),
    stopReason: nameIn(message["stop_reason"]),
    serviceTier: nameIn(usage["service_tier"]),
    hasUnlistedCharges:
      usage["speed"] === "fast" ||
      recordsIn(message["content"]).some(({ type }) => type === "fallback") ||
      recordsIn(usage["iterations"]).some(({ type }) => type === "advisor_message"),
    priceFactor: usage["inference_geo"] === "us" ? US_ONLY_PRICE_FACTOR : 1,
    tokens: tokensOf(usage),
    reasoned: recordsIn(message["content"]).some(({ type }) => textIn(type).endsWith("thinking")),
    output: message["content"],
    body: message,
  };
}

class MessageStream implements StreamReader {
  hasFinalUsage = false;
  readonly #blocks = new Map<unknown, JsonObject>();
  #message: JsonObject = {};

  read(event: JsonObject): ReturnType<StreamReader["read"]> {
    const delta = recordIn(event["delta"]);
    switch (event["type"]) {
      case "message_start":
        this.#message = recordIn(event["message"]);
        break;
      case "content_block_start":
        this.#blocks.set(event["index"], { ...recordIn(event["content_block"]) });
        break;
      case "content_block_delta": {
        const block = this.#blocks.get(event["index"]) ?? {};
        for (const field of DELTA_FIELDS) {
          if (field in delta) block[field] = textIn(block[field]) + textIn(delta[field]);
        }
        break;
      }
      case "message_delta": {
        // The counts are cumulative, and a null count is unchanged.
        const counts = Object.entries(recordIn(event["usage"])).filter(([, count]) => count !== null);
        const usage = { ...recordIn(this.#message["usage"]), ...Object.fromEntries(counts) };
        this.#message = { ...this.#message, ...delta, usage };
        this.hasFinalUsage = counts.length > 0;
        break;
      }
      case "message_stop":
        return "end";
    }
    return "more";
  }

  summary(): ReplySummary {
    const content = [...this.#blocks.values()];
    // The model named at the start may have declined, and fallen back to another.
    const { model } = recordIn(content.findLast(({ type }) => type === "fallback")?.["to"] ?? this.#message);
    return summarise({ ...this.#message, model, content });
  }
}

export const messages: ModelEndpoint = {
  readRequest(request) {
    const { type, budget_tokens } = recordIn(request["thinking"]);
    const thinks = type === "enabled" || type === "adaptive";
    const thinking = String(countIn(budget_tokens) ?? textIn(type));
    return {
      maxOutput: countIn(request["max_tokens"]),
      // Effort alone changes the length of a reply, and does not turn thinking on.
      reasoning: thinks ? thinking : null,
      settings: { effort: recordIn(request["output_config"])["effort"], thinking },
    };
  },
  readReply: (reply) => (Array.isArray(reply["content"]) ? summarise(reply) : null),
  readStream: () => new MessageStream(),
};
