import { wasFiltered } from "@evalfarm/protocol";
import { isRecord, sum } from "@evalfarm/util";
import { type JsonObject, countIn, nameIn, recordIn, recordsIn, textIn } from "../fields.ts";
import type { ModelEndpoint, ReplySummary, StreamReader } from "../provider.ts";
import { NO_TOKENS, type TokenCounts } from "../tokens.ts";
import { fieldIn } from "./fields.ts";

/** These models are billed once for a grounded prompt, and later ones for each search. */
const BILLED_PER_PROMPT = /gemini-[12]\./;

export function partsOf(candidate: JsonObject | undefined): JsonObject[] {
  return recordsIn(recordIn(candidate?.["content"])["parts"]);
}

/** A count of 0 is left out. The prompt's count includes the cache's, and the candidates' excludes the thoughts. */
export function tokensOf(usage: JsonObject): TokenCounts | null {
  const count = (kind: string): number | null => countIn(usage[`${kind}TokenCount`]);
  const prompt = count("prompt");
  if (prompt === null) return null;
  const cacheRead = Math.min(prompt, count("cachedContent") ?? 0);
  return {
    ...NO_TOKENS,
    input: prompt - cacheRead + (count("toolUsePrompt") ?? 0),
    cacheRead,
    output: (count("candidates") ?? 0) + (count("thoughts") ?? 0),
    reasoning: count("thoughts"),
  };
}

function stopReasonOf(reply: JsonObject): string | null {
  if (recordIn(reply["promptFeedback"])["blockReason"]) return "content_filter";
  const reasons = recordsIn(reply["candidates"]).map(
    ({ finishReason }) =>
      nameIn(finishReason)
        ?.toLowerCase()
        .replace(/^image_/, "")
        .replace(/^(?:model_armor|escalation)$/, "content_filter") ?? null,
  );
  const early = reasons.find((stop_reason) => stop_reason === "max_tokens" || wasFiltered({ stop_reason }));
  return early ?? reasons[0] ?? null;
}

function summarise(reply: JsonObject): ReplySummary {
  const [candidates, usage] = [recordsIn(reply["candidates"]), recordIn(reply["usageMetadata"])];
  const model = nameIn(textIn(reply["modelVersion"]).replace(/^models\//, ""));
  const tokens = tokensOf(usage);
  const searches = sum(candidates, ({ groundingMetadata }) => {
    const queries = recordIn(groundingMetadata)["webSearchQueries"];
    return Array.isArray(queries) ? queries.length : 0;
  });
  const has = (details: string, modalities: RegExp): boolean =>
    recordsIn(usage[details]).some(({ modality }) => modalities.test(textIn(modality)));
  // Vertex names the tier in `trafficType`, as in ON_DEMAND_FLEX.
  const tier = textIn(usage["serviceTier"] ?? usage["trafficType"]).toLowerCase();
  return {
    model,
    stopReason: stopReasonOf(reply),
    serviceTier: tier.endsWith("unspecified") ? null : nameIn(tier.replace(/^on_demand_/, "")),
    hasUnlistedCharges:
      has("promptTokensDetails", /AUDIO/) || has("candidatesTokensDetails", /AUDIO|IMAGE|VIDEO/),
    tokens: tokens && {
      ...tokens,
      webSearches: BILLED_PER_PROMPT.test(model ?? "") ? Math.min(1, searches) : searches,
    },
    reasoned: candidates.flatMap(partsOf).some(({ thought }) => thought === true),
    output: candidates,
    body: reply,
  };
}

/** Each event is a reply with the next parts. None marks the end, and each may have running token counts. */
class ContentStream implements StreamReader {
  readonly #candidates = new Map<unknown, { fields: JsonObject; parts: JsonObject[] }>();
  #reply: JsonObject = {};

  get hasFinalUsage(): boolean {
    return this.isComplete;
  }

  get isComplete(): boolean {
    if (recordIn(this.#reply["promptFeedback"])["blockReason"]) return true;
    const candidates = [...this.#candidates.values()];
    return candidates.length > 0 && candidates.every(({ fields }) => fields["finishReason"]);
  }

  read(event: JsonObject): "more" {
    const usageMetadata = { ...recordIn(this.#reply["usageMetadata"]), ...recordIn(event["usageMetadata"]) };
    this.#reply = { ...this.#reply, ...event, usageMetadata };
    for (const delta of recordsIn(event["candidates"])) {
      const index = delta["index"] ?? 0;
      const { fields, parts = [] } = this.#candidates.get(index) ?? {};
      for (const part of partsOf(delta)) {
        const last = parts.at(-1);
        const continues = last && "text" in last && "text" in part && !last["thought"] === !part["thought"];
        if (continues) last["text"] = textIn(last["text"]) + textIn(part["text"]);
        else parts.push({ ...part });
      }
      this.#candidates.set(index, { fields: { ...fields, ...delta }, parts });
    }
    return "more";
  }

  summary(): ReplySummary {
    const candidates = [...this.#candidates.values()].map(({ fields, parts }) => ({
      ...fields,
      content: { role: "model", parts },
    }));
    return summarise({ ...this.#reply, candidates });
  }
}

export const generateContent: ModelEndpoint = {
  readRequest(request) {
    const config = fieldIn(request, "generationConfig");
    const thinking = fieldIn(config, "thinkingConfig");
    const limit = countIn(fieldIn(config, "maxOutputTokens"));
    const effort = nameIn(fieldIn(thinking, "thinkingLevel"))?.toLowerCase();
    const budget = countIn(fieldIn(thinking, "thinkingBudget"));
    return {
      maxOutput: limit ? limit * (countIn(fieldIn(config, "candidateCount")) || 1) : null,
      // At the minimal level, a model may not think at all.
      reasoning: effort === "minimal" ? null : (effort ?? (budget ? String(budget) : null)),
      settings: { effort, thinking: budget?.toString() },
    };
  },
  // A blocked prompt has no candidates.
  readReply: (reply) =>
    Array.isArray(reply["candidates"]) || isRecord(reply["promptFeedback"] ?? reply["usageMetadata"])
      ? summarise(reply)
      : null,
  readStream: () => new ContentStream(),
};
