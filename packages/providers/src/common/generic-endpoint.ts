import { type JsonObject, countIn, nameIn, recordIn } from "../fields.ts";
import type { ModelEndpoint, ReplySummary } from "../provider.ts";
import { NO_TOKENS } from "../tokens.ts";

function readReply(body: JsonObject): ReplySummary {
  const usage = recordIn(body["usage"]);
  const input = countIn(usage["prompt_tokens"] ?? usage["input_tokens"] ?? usage["total_tokens"]);
  const output = countIn(usage["completion_tokens"] ?? usage["output_tokens"]) ?? 0;
  return {
    model: nameIn(body["model"]),
    stopReason: null,
    tokens: input === null ? null : { ...NO_TOKENS, input, output },
    output: body["output_text"] ?? body["content"] ?? body["choices"] ?? body["output"],
    body,
  };
}

/** Meters whatever usage a reply states. For the operator's `allow_paths`. */
export const genericEndpoint: ModelEndpoint = {
  readRequest: (body) => ({ maxOutput: countIn(body["max_tokens"]) ?? 0 }),
  readReply,
  readStream() {
    let merged: JsonObject = {};
    return {
      hasFinalUsage: true,
      isComplete: true,
      read(event) {
        merged = { ...merged, ...event, usage: event["usage"] ?? merged["usage"] ?? null };
        return "more";
      },
      summary: () => readReply(merged),
    };
  },
};

export const freeEndpoint: ModelEndpoint = { ...genericEndpoint, isFree: true };
