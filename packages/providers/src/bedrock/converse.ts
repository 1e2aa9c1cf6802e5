import { isRecord, parseJson, sum } from "@evalfarm/util";
import { messages } from "../anthropic/messages.ts";
import { type JsonObject, countIn, nameIn, recordIn, recordsIn, textIn } from "../fields.ts";
import type { ModelEndpoint, ReplySummary, StreamReader } from "../provider.ts";
import { NO_TOKENS, type TokenCounts } from "../tokens.ts";

export function contentOf(reply: JsonObject): JsonObject[] {
  return recordsIn(recordIn(recordIn(reply["output"])["message"])["content"]);
}

/** Converse names its counts `inputTokens` and so on, and InvokeModel `inputTokenCount`. Input excludes the cache's. */
export function tokensOf(usage: JsonObject): TokenCounts | null {
  const count = (kind: string): number | null =>
    countIn(usage[`${kind}Tokens`] ?? usage[`${kind}TokenCount`]);
  const input = count("input");
  if (input === null) return null;
  const cacheWrite = count("cacheWriteInput") ?? 0;
  const forAnHour = recordsIn(usage["cacheDetails"]).filter(({ ttl }) => ttl === "1h");
  return {
    ...NO_TOKENS,
    input,
    cacheRead: count("cacheReadInput") ?? 0,
    cacheWrite,
    cacheWriteHour: Math.min(
      cacheWrite,
      sum(forAnHour, ({ inputTokens }) => countIn(inputTokens) ?? 0),
    ),
    output: count("output") ?? 0,
  };
}

function summarise(reply: JsonObject): ReplySummary {
  const content = contentOf(reply);
  return {
    // Only a prompt router says which model answered.
    model: nameIn(recordIn(recordIn(reply["trace"])["promptRouter"])["invokedModelId"]),
    stopReason: nameIn(reply["stopReason"]),
    serviceTier: nameIn(recordIn(reply["serviceTier"])["type"]),
    hasUnlistedCharges: recordIn(reply["performanceConfig"])["latency"] === "optimized",
    tokens: tokensOf(recordIn(reply["usage"])),
    reasoned: content.some((block) => "reasoningContent" in block),
    output: content,
    body: reply,
  };
}

class ConverseStream implements StreamReader {
  hasFinalUsage = false;
  /** By index, each block's start and the texts of its deltas. */
  readonly #blocks = new Map<unknown, { start: JsonObject; text: string; isReasoning?: boolean }>();
  #reply: JsonObject = {};

  get isComplete(): boolean {
    return "stopReason" in this.#reply;
  }

  read({ contentBlockStart, contentBlockDelta, messageStop, metadata }: JsonObject): "more" {
    const { contentBlockIndex, start, delta } = recordIn(contentBlockStart ?? contentBlockDelta);
    if (start ?? delta) {
      const block = this.#blocks.get(contentBlockIndex) ?? { start: recordIn(start), text: "" };
      const { text, toolUse, reasoningContent } = recordIn(delta);
      block.text += textIn(text ?? recordIn(toolUse)["input"] ?? recordIn(reasoningContent)["text"]);
      block.isReasoning ||= isRecord(reasoningContent);
      this.#blocks.set(contentBlockIndex, block);
    }
    if (messageStop ?? metadata) {
      // `p` is padding.
      const { p: _, ...fields } = recordIn(messageStop ?? metadata);
      this.#reply = { ...this.#reply, ...fields };
      this.hasFinalUsage ||= isRecord(metadata);
    }
    return "more";
  }

  summary(): ReplySummary {
    const content = [...this.#blocks.values()].map(({ start, text, isReasoning }) => {
      if (isReasoning) return { reasoningContent: { reasoningText: { text } } };
      const { toolUse } = start;
      if (isRecord(toolUse)) return { toolUse: { ...toolUse, input: parseJson(text || "{}") ?? text } };
      return Object.keys(start).length > 0 ? start : { text };
    });
    return summarise({ ...this.#reply, output: { message: { role: "assistant", content } } });
  }
}

export const converse: ModelEndpoint = {
  readRequest({ inferenceConfig, outputConfig, additionalModelRequestFields }) {
    // Each family of models has its own fields for reasoning.
    const own = recordIn(additionalModelRequestFields);
    const claude = messages.readRequest({ thinking: own["reasoning_config"], ...own });
    const level = nameIn(own["reasoning_effort"] ?? recordIn(own["reasoningConfig"])["maxReasoningEffort"]);
    const effort = recordIn(outputConfig)["effort"] ?? level ?? claude.settings?.["effort"];
    const { maxTokens, max_new_tokens } = recordIn(inferenceConfig);
    return {
      maxOutput: countIn(maxTokens ?? max_new_tokens),
      reasoning: claude.reasoning ?? level,
      settings: { ...claude.settings, effort },
    };
  },
  readReply: (reply) => (isRecord(recordIn(reply["output"])["message"]) ? summarise(reply) : null),
  readStream: () => new ConverseStream(),
};
