import { isRecord, sum } from "@evalfarm/util";
import { genericEndpoint } from "../common/generic-endpoint.ts";
import { countIn, recordIn, recordsIn } from "../fields.ts";
import type { ModelEndpoint } from "../provider.ts";
import { tokensOf } from "./generate-content.ts";

/** The tokens that Vertex's `predict` counts beside each vector. Undefined if it counts none. */
export function predictedTokens(predictions: unknown): number | undefined {
  const count = ({ embeddings }: Record<string, unknown>): number =>
    countIn(recordIn(recordIn(embeddings)["statistics"])["token_count"]) ?? 0;
  return sum(recordsIn(predictions), count) || undefined;
}

/** The Gemini API reports no usage for most embedding models, so it is estimated. The trace leaves out the vectors. */
export const embeddings: ModelEndpoint = {
  ...genericEndpoint,
  readReply({ embedding, embeddings: batch, predictions, ...body }) {
    if (!isRecord(embedding) && !Array.isArray(batch ?? predictions)) return null;
    const tokens = tokensOf({
      promptTokenCount: predictedTokens(predictions),
      ...recordIn(body["usageMetadata"]),
    });
    return { model: null, stopReason: null, tokens, output: null, body };
  },
};
