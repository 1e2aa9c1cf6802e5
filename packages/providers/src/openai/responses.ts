import { type JsonObject, countIn, nameIn, recordIn, recordsIn, textIn } from "../fields.ts";
import type { ModelEndpoint, ReplySummary, RequestSummary } from "../provider.ts";
import { readUsage } from "./usage.ts";

const LAST_EVENTS = ["response.completed", "response.incomplete", "response.failed"];

function summarise(response: JsonObject, { maxOutput }: RequestSummary): ReplySummary {
  const output = recordsIn(response["output"]);
  const usage = recordIn(response["usage"]);
  const { tokens, hasUnlistedCharges } = readUsage(usage, "input_tokens", "output_tokens");
  const status = response["status"] === "in_progress" ? null : response["status"];
  const hasRefused = output.some(({ content }) => recordsIn(content).some(({ type }) => type === "refusal"));
  const { reason } = recordIn(response["incomplete_details"]);
  const stated = nameIn(reason ?? (hasRefused ? "refusal" : status));
  // llama.cpp reports "completed" even when the limit truncated the response.
  const reachedLimit = maxOutput && tokens && tokens.output >= maxOutput;
  const webSearches = output.filter(({ type }) => type === "web_search_call").length;
  return {
    model: nameIn(response["model"]),
    stopReason: stated === "completed" && reachedLimit ? "max_output_tokens" : stated,
    serviceTier: nameIn(response["service_tier"]),
    hasUnlistedCharges,
    tokens: tokens && { ...tokens, webSearches },
    reasoned: tokens?.reasoning === null && output.some(({ type }) => type === "reasoning"),
    output: response["output_text"] ?? response["output"],
    body: response,
  };
}

export const responses: ModelEndpoint = {
  readRequest(request) {
    const effort = nameIn(recordIn(request["reasoning"])["effort"]);
    return { maxOutput: countIn(request["max_output_tokens"]), reasoning: effort, settings: { effort } };
  },
  readReply: (reply, request) => (Array.isArray(reply["output"]) ? summarise(reply, request) : null),
  readStream(request) {
    let [response, output_text, hasEnded] = [{}, "", false];
    return {
      get hasFinalUsage() {
        return hasEnded;
      },
      read(event) {
        const type = textIn(event["type"]);
        if (event["response"]) response = recordIn(event["response"]);
        if (type.endsWith(".delta")) output_text += textIn(event["delta"]);
        hasEnded ||= LAST_EVENTS.includes(type);
        return hasEnded ? "end" : "more";
      },
      // The last event repeats the whole response, so the deltas matter only if it never came.
      summary: () => summarise(hasEnded ? response : { ...response, output_text }, request),
    };
  },
};
