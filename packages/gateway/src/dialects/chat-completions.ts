import { wasFiltered } from "@evalfarm/protocol";
import { type Json, isRecord } from "@evalfarm/util";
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

/** Compatible servers put reasoning under one of these. */
const REASONING_FIELDS = ["reasoning_content", "reasoning"] as const;
const TEXT_FIELDS = ["content", "refusal", ...REASONING_FIELDS] as const;

function answerOf(completion: Body): Answer {
  const choices = recordsIn(completion["choices"]);
  const reasons = choices.map(({ message, finish_reason }) =>
    finish_reason === "stop" && recordIn(message)["refusal"] ? "refusal" : nameIn(finish_reason),
  );
  const early = reasons.find((stop_reason) => stop_reason === "length" || wasFiltered({ stop_reason }));
  return {
    model: nameIn(completion["model"]),
    stopReason: early ?? reasons[0] ?? null,
    serviceTier: nameIn(completion["service_tier"]),
    hasUnlistedCharges: hasUnlistedCharges(recordIn(completion["usage"])),
    tokens: openAiTokens(recordIn(completion["usage"]), "prompt_tokens", "completion_tokens"),
    reasoned: choices.some(({ message }) => REASONING_FIELDS.some((field) => recordIn(message)[field])),
    content: completion as Json,
  };
}

interface Choice {
  texts: Record<string, string>;
  toolCalls: Map<unknown, { name: string; arguments: string }>;
  finishReason: string | null;
}

function extend(choice: Choice, delta: Body): void {
  for (const field of TEXT_FIELDS) {
    if (delta[field]) choice.texts[field] = (choice.texts[field] ?? "") + textIn(delta[field]);
  }
  for (const part of recordsIn(delta["tool_calls"])) {
    const call = choice.toolCalls.get(part["index"]) ?? { name: "", arguments: "" };
    call.name += textIn(recordIn(part["function"])["name"]);
    call.arguments += textIn(recordIn(part["function"])["arguments"]);
    choice.toolCalls.set(part["index"], call);
  }
}

class ChunkStream implements StreamReader {
  readonly #choices = new Map<unknown, Choice>();
  readonly #completion: Body = {};

  /** Some servers send a running count in every chunk. */
  get isCounted(): boolean {
    return this.isWhole && "usage" in this.#completion;
  }

  /** Not every compatible server ends with `[DONE]`. */
  get isWhole(): boolean {
    return this.#choices.size > 0 && [...this.#choices.values()].every((choice) => choice.finishReason);
  }

  read(chunk: Body): Signal {
    for (const field of ["model", "service_tier", "usage"]) {
      if (chunk[field]) this.#completion[field] = chunk[field];
    }
    const parts = recordsIn(chunk["choices"]);
    for (const { index, delta, text, finish_reason } of parts) {
      const choice = this.#choices.get(index) ?? { texts: {}, toolCalls: new Map(), finishReason: null };
      extend(choice, recordIn(delta ?? { content: text }));
      choice.finishReason ??= nameIn(finish_reason);
      this.#choices.set(index, choice);
    }
    return parts.length === 0 && isRecord(chunk["usage"]) ? "usage" : "more";
  }

  answer(): Answer {
    const choices = [...this.#choices.values()].map(({ texts, toolCalls, finishReason }) => {
      const tool_calls = [...toolCalls.values()].map((call) => ({ function: call }));
      return {
        message: { ...texts, ...(tool_calls.length > 0 && { tool_calls }) },
        finish_reason: finishReason,
      };
    });
    return answerOf({ ...this.#completion, choices });
  }
}

/** OpenAI Chat Completions, and the older Completions. */
export const chatCompletions: Dialect = {
  asking(request) {
    const effort = nameIn(request["reasoning_effort"] ?? recordIn(request["reasoning"])["effort"]);
    // Servers differ in which of the two they read.
    const limits = [request["max_completion_tokens"], request["max_tokens"]].flatMap(
      (limit) => countIn(limit) ?? [],
    );
    // Completions takes a batch of prompts, or one as a list of token ids.
    const prompts = [request["prompt"]].flat().filter((prompt) => typeof prompt !== "number").length || 1;
    return {
      maxOutput: limits.length > 0 ? Math.max(...limits) * (countIn(request["n"]) || 1) * prompts : null,
      reasoning: effort,
      settings: { effort },
    };
  },
  whole: (reply) => (recordsIn(reply["choices"]).length > 0 ? answerOf(reply) : null),
  stream: () => new ChunkStream(),
};

/** Such a stream has no count unless it is asked for one. Returns whether the caller had not asked. */
export function askForUsage(request: Body): boolean {
  const options = recordIn(request["stream_options"]);
  if (request["stream"] !== true || options["include_usage"] === true) return false;
  request["stream_options"] = { ...options, include_usage: true };
  return true;
}
