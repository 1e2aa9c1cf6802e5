import type { Json } from "@evalfarm/util";
import {
  type Answer,
  type Body,
  type Dialect,
  type Signal,
  type StreamReader,
  type Tokens,
  countIn,
  nameIn,
  recordIn,
  recordsIn,
  textIn,
} from "./dialect.ts";

/** The field of a block that each kind of delta adds to. */
const DELTA_FIELDS = ["text", "thinking", "partial_json"] as const;
const US_ONLY_PRICE_FACTOR = 1.1;

function tokensOf(usage: Body): Tokens | null {
  if (countIn(usage["input_tokens"]) === null || countIn(usage["output_tokens"]) === null) return null;
  // A compaction is billed, and is left out of the top-level counts.
  const parts = [usage, ...recordsIn(usage["iterations"]).filter(({ type }) => type === "compaction")];
  const total = (count: (part: Body) => unknown): number =>
    parts.reduce((sum, part) => sum + (countIn(count(part)) ?? 0), 0);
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

function answerOf(message: Body): Answer {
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
    content: message as Json,
  };
}

class MessageStream implements StreamReader {
  isCounted = false;
  readonly isWhole = false;
  readonly #blocks = new Map<unknown, Body>();
  #message: Body = {};

  read(event: Body): Signal {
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
        // These counts are totals so far, and one that is null has not changed.
        const counts = Object.entries(recordIn(event["usage"])).filter(([, count]) => count !== null);
        const usage = { ...recordIn(this.#message["usage"]), ...Object.fromEntries(counts) };
        this.#message = { ...this.#message, ...delta, usage };
        this.isCounted = counts.length > 0;
        break;
      }
      case "message_stop":
        return "end";
    }
    return "more";
  }

  answer(): Answer {
    const content = [...this.#blocks.values()];
    // The stream opens with the name of a model that may then decline.
    const { model } = recordIn(content.findLast(({ type }) => type === "fallback")?.["to"] ?? this.#message);
    return answerOf({ ...this.#message, model, content });
  }
}

/** Anthropic Messages. */
export const messages: Dialect = {
  asking(request) {
    const { type, budget_tokens } = recordIn(request["thinking"]);
    const thinks = type === "enabled" || type === "adaptive";
    const thinking = String(countIn(budget_tokens) ?? textIn(type));
    return {
      maxOutput: countIn(request["max_tokens"]),
      // Effort alone shortens or lengthens a reply, and asks for no thinking.
      reasoning: thinks ? thinking : null,
      settings: { effort: recordIn(request["output_config"])["effort"], thinking },
    };
  },
  whole: (reply) => (Array.isArray(reply["content"]) ? answerOf(reply) : null),
  stream: () => new MessageStream(),
};
