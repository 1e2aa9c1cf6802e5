import type { Json } from "@evalfarm/util";
import {
  type Answer,
  type Body,
  type Dialect,
  type Signal,
  type StreamReader,
  countIn,
  nameIn,
  recordIn,
  recordsIn,
  textIn,
} from "./dialect.ts";
import { hasUnlistedCharges, openAiTokens } from "./openai-usage.ts";

function answerOf(response: Body): Answer {
  const output = recordsIn(response["output"]);
  const tokens = openAiTokens(recordIn(response["usage"]), "input_tokens", "output_tokens");
  const status = response["status"] === "in_progress" ? null : response["status"];
  const hasRefused = output.some(({ content }) => recordsIn(content).some(({ type }) => type === "refusal"));
  return {
    model: nameIn(response["model"]),
    stopReason: nameIn(
      recordIn(response["incomplete_details"])["reason"] ?? (hasRefused ? "refusal" : status),
    ),
    serviceTier: nameIn(response["service_tier"]),
    hasUnlistedCharges: hasUnlistedCharges(recordIn(response["usage"])),
    tokens: tokens && {
      ...tokens,
      webSearches: output.filter(({ type }) => type === "web_search_call").length,
    },
    reasoned: tokens?.reasoning === null && output.some(({ type }) => type === "reasoning"),
    content: response as Json,
  };
}

class ResponseStream implements StreamReader {
  isCounted = false;
  readonly isWhole = false;
  #response: Body = {};
  #text = "";

  read(event: Body): Signal {
    const type = textIn(event["type"]);
    if (event["response"]) this.#response = recordIn(event["response"]);
    if (type.endsWith(".delta")) this.#text += textIn(event["delta"]);
    if (!["response.completed", "response.incomplete", "response.failed"].includes(type)) return "more";
    this.isCounted = true;
    return "end";
  }

  /** The last event repeats the whole response. */
  answer(): Answer {
    return answerOf(this.isCounted ? this.#response : { ...this.#response, output_text: this.#text });
  }
}

/** OpenAI Responses. */
export const responses: Dialect = {
  asking(request) {
    const effort = nameIn(recordIn(request["reasoning"])["effort"]);
    return { maxOutput: countIn(request["max_output_tokens"]), reasoning: effort, settings: { effort } };
  },
  whole: (reply) => (Array.isArray(reply["output"]) ? answerOf(reply) : null),
  stream: () => new ResponseStream(),
};
